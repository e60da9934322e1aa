package engine

import (
	"fmt"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/fsync"
)

func (e *Engine) checkOutputs(a core.CheckOutputs) error {
	for i, output := range a.Definition.Outputs {
		path := a.Definition.Path(output)
		info, err := e.outputs.Stat(e.ctx, path, fsync.Listing)
		if err != nil {
			return err
		}
		if i < len(a.Recorded) && a.Recorded[i].Size >= 0 && info.Size() != a.Recorded[i].Size {
			return fmt.Errorf("%s has %d bytes, and had %d when the task ended", path, info.Size(), a.Recorded[i].Size)
		}
	}
	return nil
}
