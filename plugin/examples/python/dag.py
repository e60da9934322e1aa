#!/usr/bin/python3
"""An example host in Python, which does what ../dag does, with no generated code.

It needs Debian's python3-grpcio and python3-protobuf. Unlike the Go client it does not start a
killed plugin again: it exits, and the same command resumes.
"""

import argparse
import contextlib
import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import]
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore[import]

VERSION = 1
PACKAGE = "gridexec.executor.v1"
DESCRIPTORS = Path(__file__).resolve().parents[2] / "proto/gridexec/executor/v1/executor.binpb"
LEVELS = {"info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}


class HostError(Exception):
    """A reason to stop, in words for the user."""


class Executor:
    """The plugin's service, built from the descriptor set."""

    def __init__(self, channel: Any) -> None:
        self.channel = channel
        self.pool: Any = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file:
            self.pool.AddSerializedFile(file.SerializeToString())
        self.factory = message_factory.MessageFactory(self.pool)

    def call(self, method: str, kind: str, request: Any) -> Any:
        """Makes a call of a kind such as "unary_stream". A request is a dict, or a list of them."""
        described = self.pool.FindMethodByName(f"{PACKAGE}.Executor.{method}")
        request_type = self.factory.GetPrototype(described.input_type)
        stub = getattr(self.channel, kind)(
            f"/{PACKAGE}.Executor/{method}",
            request_serializer=lambda fields: request_type(**fields).SerializeToString(),
            response_deserializer=self.factory.GetPrototype(described.output_type).FromString,
        )
        return stub(iter(request) if isinstance(request, list) else request)


def relay_log(lines: Iterable[bytes]) -> None:
    """Reads the plugin's log to its end; a full pipe would stop the plugin."""
    for line in lines:
        try:
            entry = json.loads(line)
            level, text = LEVELS.get(entry["@level"], logging.DEBUG), entry["@message"]
            fields = {key: value for key, value in entry.items() if not key.startswith("@")}
            logging.log(level, "%s %s", text, fields)
        except (ValueError, KeyError, TypeError):
            logging.error("%s", line.decode(errors="replace").rstrip())


@contextlib.contextmanager
def start_plugin(path: str) -> Iterator[Executor]:
    with contextlib.ExitStack() as cleanup:
        # Once connected, the socket can go, so it is not left behind whoever is killed.
        with tempfile.TemporaryDirectory(prefix="plugin", dir="/tmp") as sockets:
            handshake = {
                "GRIDEXEC_PLUGIN": "executor",
                "PLUGIN_PROTOCOL_VERSIONS": str(VERSION),
                "PLUGIN_UNIX_SOCKET_DIR": sockets,
            }
            process = subprocess.Popen(
                [path], env={**os.environ, **handshake}, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            )
            cleanup.callback(stop_plugin, process)
            assert process.stdout and process.stderr
            threading.Thread(target=relay_log, args=(process.stderr,), daemon=True).start()
            fields = os.fsdecode(process.stdout.readline()).split("|")
            if len(fields) < 5 or fields[:3] != ["1", str(VERSION), "unix"]:
                raise HostError(f"{path} is not a plugin of protocol version {VERSION}")
            channel = cleanup.enter_context(grpc.insecure_channel(f"unix:{fields[3]}"))
            grpc.channel_ready_future(channel).result(timeout=60)
        yield Executor(channel)


def stop_plugin(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):  # a stuck FUSE call keeps it from exiting
        process.wait(timeout=5)


def submit(run: Executor, steps: list[dict[str, Any]]) -> None:
    options = {
        "count": len(steps),
        "cwd": os.getcwdb(),
        "env": [name + b"=" + value for name, value in os.environb.items()],
    }
    tasks = [
        {
            "name": os.fsencode(step["name"]),
            "script": os.fsencode(step["script"]),
            "outputs": [os.fsencode(output) for output in step.get("outputs", [])],
        }
        for step in steps
    ]
    list(run.call("Submit", "stream_stream", [{"options": options, "tasks": tasks}]))


def execute(run: Executor, waiting: list[dict[str, Any]]) -> None:
    """Submits each step once those that it needs have succeeded."""
    statuses = (s for batch in run.call("Watch", "unary_stream", {}) for s in batch.statuses)
    verdicts: dict[str, Any] = {}
    running: set[str] = set()
    succeeded: set[str] = set()
    while waiting or running:
        if ready := [step for step in waiting if succeeded.issuperset(step.get("needs", []))]:
            submit(run, ready)
            waiting = [step for step in waiting if step not in ready]
            running.update(step["name"] for step in ready)
        if not running:
            raise HostError(f"{waiting[0]['name']} needs a step that is missing, or that needs it")
        while running.isdisjoint(verdicts):
            status = next(statuses)
            print(os.fsdecode(status.name), status.state, file=sys.stderr)
            if status.state in ("succeeded", "failed", "cancelled"):
                verdicts[os.fsdecode(status.name)] = status
        for name in running.intersection(verdicts):
            status = verdicts[name]
            if status.state != "succeeded":
                why = os.fsdecode(status.detail + b"; see " + status.dir)
                raise HostError(f"{name} {status.state}: {why}")
            running.remove(name)
            succeeded.add(name)


def host(args: argparse.Namespace) -> None:
    steps = json.loads(Path(args.workflow).read_bytes())
    if not steps or not all(step.get("name") and "script" in step for step in steps):
        raise HostError("the workflow needs steps, each with a name and a script")
    config = {
        "dir": os.fsencode(os.path.abspath(args.workdir)),
        "scheduler": os.fsencode(args.scheduler),
    }
    with start_plugin(args.plugin) as run:
        run.call("Open", "unary_unary", {"protocol_version": VERSION, "config": config})
        try:
            execute(run, steps)
            for part in run.call("Logs", "unary_stream", {"name": os.fsencode(steps[-1]["name"])}):
                sys.stdout.buffer.write(part.data)
        finally:
            run.call("Close", "unary_unary", {})


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a workflow through gridexec-plugin.")
    parser.add_argument("--plugin", default="gridexec-plugin")
    parser.add_argument("--workdir", default="run")
    parser.add_argument("--scheduler", default="local")
    parser.add_argument("workflow")
    try:
        host(parser.parse_args())
    except grpc.RpcError as error:
        sys.exit(f"dag.py: {error.code().name}: {error.details()}")
    except (HostError, OSError, ValueError) as error:
        sys.exit(f"dag.py: {error}")


if __name__ == "__main__":
    main()
