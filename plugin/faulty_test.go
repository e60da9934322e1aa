package plugin_test

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/gridexec/gridexec/internal/rpc/pb"
	"github.com/gridexec/gridexec/internal/rpc/service"
	"github.com/gridexec/gridexec/internal/rpc/wire"
)

const faultsVariable = "GRIDEXEC_TEST_FAULTS"

// faulty gives the bed a plugin that dies at a chosen point of a call, once, if a file asks for it:
//
//	die-before-METHOD  before the call has any effect
//	die-after-METHOD   before its answer, once every task has a verdict
//	mute-after-METHOD  lives on, but never answers
func (b *bed) faulty() *bed {
	self, _ := os.Executable()
	b.launcher("export "+faultsVariable+"=$PWD", self)
	return b
}

type grpcOnly struct {
	goplugin.NetRPCUnsupportedPlugin
	goplugin.GRPCPlugin
}

func (grpcOnly) GRPCServer(*goplugin.GRPCBroker, *grpc.Server) error { return nil }

type hookedStream struct {
	grpc.ServerStream
	beforeSend func()
}

func (s hookedStream) SendMsg(m any) error {
	s.beforeSend()
	return s.ServerStream.SendMsg(m)
}

func serveFaulty(dir string) {
	os.Unsetenv(faultsVariable)
	executor := service.New(hclog.NewNullLogger())
	die := func() {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		time.Sleep(patience)
	}
	hook := func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		asked := func(fault string) bool { return os.Remove(filepath.Join(dir, fault+path.Base(info.FullMethod))) == nil }
		if asked("die-before-") {
			die()
		}
		return handle(server, hookedStream{stream, func() {
			if asked("mute-after-") {
				time.Sleep(patience)
			}
			if asked("die-after-") {
				_, _ = executor.Wait(context.Background(), &pb.WaitRequest{})
				die()
			}
		}})
	}
	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: goplugin.HandshakeConfig{ProtocolVersion: wire.Version, MagicCookieKey: wire.CookieKey, MagicCookieValue: "executor"},
		Plugins:         goplugin.PluginSet{"executor": grpcOnly{}},
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return executor.Server(append(options, grpc.ChainStreamInterceptor(hook))...)
		},
	})
	os.Exit(0)
}
