package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
)

// Definition is what a task does. It is never changed in place, so attempts and workers share it.
type Definition struct {
	Script  Text   `json:"script,omitempty"`
	Argv    []Text `json:"argv,omitempty"`
	Dir     Text   `json:"dir"`
	Env     []Text `json:"env,omitempty"`
	Outputs []Text `json:"outputs,omitempty"`
}

func (d *Definition) parts() [5][]Text {
	return [...][]Text{{d.Script}, d.Argv, {d.Dir}, d.Env, d.Outputs}
}

// Hash identifies the definition. It names unnamed tasks, so it must never change.
func (d *Definition) Hash() string {
	var data []byte
	for _, part := range d.parts() {
		data = binary.AppendUvarint(data, uint64(len(part)))
		for _, text := range part {
			data = append(append(data, text...), 0)
		}
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// Equal reports whether both describe the same work.
func (d *Definition) Equal(other *Definition) bool {
	ours, theirs := d.parts(), other.parts()
	return slices.EqualFunc(ours[:], theirs[:], slices.Equal)
}

// Size is the number of bytes in the definition, with one to end each string.
func (d *Definition) Size() int {
	size := 0
	for _, part := range d.parts() {
		for _, text := range part {
			size += len(text) + 1
		}
	}
	return size
}

// OutputPath is the absolute path of one declared output.
func (d *Definition) OutputPath(i int) string {
	if filepath.IsAbs(string(d.Outputs[i])) {
		return string(d.Outputs[i])
	}
	// Not filepath.Join, whose reading of "link/.." is not the kernel's.
	return strings.TrimSuffix(string(d.Dir), "/") + "/" + string(d.Outputs[i])
}

// Settings is the part of a task that can change without the task running again.
// It too is never changed in place.
type Settings struct {
	Shape
	Retries      int    `json:"retries,omitempty"`
	FaultRetries int    `json:"fault_retries,omitempty"`
	AllowOOM     bool   `json:"allow_oom,omitempty"`
	EnvHash      string `json:"env,omitempty"`
}

// Shape is grid.Resources in a comparable form. Tasks of one shape can share an array.
type Shape struct {
	CPUs    int           `json:"cpus,omitempty"`
	Memory  int64         `json:"mem,omitempty"`
	Time    time.Duration `json:"time,omitempty"`
	GPUs    int           `json:"gpus,omitempty"`
	GPUType Text          `json:"gpu_type,omitempty"`
	Nodes   int           `json:"nodes,omitempty"`
	Tasks   int           `json:"ntasks,omitempty"`
	Queue   Text          `json:"queue,omitempty"`
	Account Text          `json:"account,omitempty"`
	// SubmitArgs holds each argument in hex, followed by a comma.
	SubmitArgs string `json:"submit_args,omitempty"`
}

// ShapeOf is the inverse of Resources.
func ShapeOf(r grid.Resources) Shape {
	var args []byte
	for _, arg := range r.SubmitArgs {
		args = append(hex.AppendEncode(args, []byte(arg)), ',')
	}
	return Shape{
		CPUs: r.CPUs, Memory: r.Memory, Time: r.Time, GPUs: r.GPUs, GPUType: Text(r.GPUType), Nodes: r.Nodes,
		Tasks: r.Tasks, Queue: Text(r.Queue), Account: Text(r.Account), SubmitArgs: string(args),
	}
}

// Resources is what the scheduler is asked for.
func (s Shape) Resources() grid.Resources {
	var args []string
	for arg := range strings.SplitAfterSeq(s.SubmitArgs, ",") {
		if digits, whole := strings.CutSuffix(arg, ","); whole {
			decoded, _ := hex.DecodeString(digits) // written by ShapeOf, and checksummed since
			args = append(args, string(decoded))
		}
	}
	return grid.Resources{
		CPUs: s.CPUs, Memory: s.Memory, Time: s.Time, GPUs: s.GPUs, GPUType: string(s.GPUType), Nodes: s.Nodes,
		Tasks: s.Tasks, Queue: string(s.Queue), Account: string(s.Account), SubmitArgs: args,
	}
}
