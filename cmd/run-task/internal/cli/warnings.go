package cli

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/gridexec/gridexec/internal/defaults"
)

// warned remembers when each warning was printed. An owner hears of most twice: from its log, and from its run's Info.
type warned struct {
	mu sync.Mutex
	at map[string]time.Time
}

// isNews reports whether text is to be printed now. One that has happened anew is, after a quiet while.
func (w *warned) isNews(text string, anew bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last, said := w.at[text]; said && (!anew || time.Since(last) < defaults.QuietProgress) {
		return false
	}
	if w.at == nil {
		w.at = map[string]time.Time{}
	}
	w.at[text] = time.Now()
	return true
}

// logger gives its warnings in the form of our own, unless another level was asked for.
func (a *app) logger() hclog.Logger {
	o := &hclog.LoggerOptions{Name: "run-task", Output: a.stderr, Level: cmp.Or(a.logLevel, hclog.Warn)}
	if o.Level == hclog.Warn {
		o.Exclude = func(level hclog.Level, message string, args ...any) bool {
			if level != hclog.Warn {
				return false
			}
			if text := plainWarning(message, args); a.warned.isNews(text, true) {
				a.say("warning: %s", text)
			}
			return true
		}
	}
	return hclog.New(o)
}

// plainWarning is the reason alone where there is one, since that is what Info has.
func plainWarning(message string, args []any) string {
	for i := 0; i+1 < len(args); i += 2 {
		if args[i] == "reason" {
			return fmt.Sprint(args[i+1])
		}
		message += fmt.Sprintf("; %v: %v", args[i], args[i+1])
	}
	return message
}
