package report

import (
	"bufio"
	"context"
	"crypto/sha256"
	_ "embed" // for the page's parts
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/cmd/run-task/internal/cost"
	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/cmd/run-task/internal/filter"
	"github.com/gridexec/gridexec/cmd/run-task/internal/summary"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
	//go:embed table.js
	tableScript string
	//go:embed plot.js
	plotScript string
)

// cellWidth is as much of a text as the table shows.
const cellWidth = 300

// page is what the layout shows.
type page struct {
	Info executor.Info
	Made time.Time
	// Ownerless says that unfinished tasks are as they were last recorded.
	Ownerless  bool
	Total      int
	Counts     []count
	Warnings   []string
	HasResults bool

	Timeline, Memory, Time *chart
	Usage                  []summary.Usage
	Cost                   *cost.Table
	Repeats                []string
	ByCause, ByHost        ranking
	Groups                 []summary.Group
	MoreGroups             int

	// Data is JSON in which no character can end its element.
	Data       template.JS
	Script     template.JS
	ScriptHash string
	Style      template.CSS
}

type count struct {
	State executor.State
	Tasks int
}

// builder gathers a page from one task at a time.
type builder struct {
	counts       map[executor.State]int
	timeline     timeline
	memory, time scatter
	failures     failures
	meter        summary.Meter
	bill         cost.Bill
	grouper      summary.Grouper
	extras       *Extras
	rows         strings.Builder
}

// HTML writes a page that needs no other file and no network.
func HTML(ctx context.Context, w io.Writer, run *executor.Run, extras *Extras) error {
	info, err := run.Info(ctx)
	if err != nil {
		return err
	}
	b := newBuilder(extras)
	b.bill, b.meter.Scheduler = newBill(info), info.Scheduler
	if err := each(ctx, run, b.add); err != nil {
		return err
	}
	return b.page(ctx, info, run.Logs).write(w)
}

func newBuilder(extras *Extras) *builder {
	return &builder{counts: map[executor.State]int{}, extras: extras}
}

func (b *builder) add(t *task) error {
	b.counts[t.State]++
	b.meter.Add(t.attempts)
	b.bill.Add(t.attempts)
	b.grouper.Add(t.Status)
	b.failures.add(t)
	for i := range t.attempts {
		b.timeline.add(&t.attempts[i])
	}
	a := &t.last
	b.memory.add(float64(a.Resources.Memory), float64(a.PeakMemory), t.State)
	b.time.add(a.Resources.Time.Seconds(), display.Elapsed(a).Seconds(), t.State)

	notes := strings.TrimPrefix(strings.Join(append([]string{t.Detail}, t.Warnings...), "; warning: "), "; ")
	// The order is that of Row in table.js.
	cells := []any{
		display.Escape(t.Name), display.Escape(display.TaskOutcome(&t.Status)), t.Attempts, display.Escape(t.JobID), display.Escape(a.Host),
		math.Ceil(display.Elapsed(a).Seconds()*10) / 10, a.Resources.Time.Seconds(), a.PeakMemory >> 10, a.Resources.Memory >> 10,
		display.Escape(t.Command), display.Clip(notes, cellWidth),
	}
	for _, cell := range b.extras.cells(t) {
		cells = append(cells, display.Clip(cell, cellWidth))
	}
	row, err := json.Marshal(cells)
	if b.rows.Len() > 0 {
		b.rows.WriteString(",\n")
	}
	b.rows.Write(row)
	return err
}

func (b *builder) page(ctx context.Context, info executor.Info, logs summary.Logs) *page {
	titles := b.extras.titles()
	for i, title := range titles {
		titles[i] = display.Clip(title, cellWidth)
	}
	titlesJSON, _ := json.Marshal(titles) // any list of texts can be written
	results, script := len(b.extras.results.inOrder), tableScript+plotScript
	hash := sha256.Sum256([]byte(script))
	p := &page{
		Info: info, Made: time.Now(), Ownerless: info.Owner == "" && filter.Unfinished(b.counts) > 0,
		Memory: b.memory.chart(sizes), Time: b.time.chart(durations), Usage: b.meter.Usage(), Groups: b.grouper.Groups(ctx, logs),
		Warnings: slices.Concat(info.Warnings, b.extras.Warnings), HasResults: results > 0,
		Data: template.JS(fmt.Sprintf(`{"titles":%s,"results":%d,"rows":[%s]}`, titlesJSON, results, b.rows.String())), Style: template.CSS(style),
		Script: template.JS(script), ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
	}
	p.Timeline = b.timeline.chart(p.Made, p.Ownerless)
	if p.Repeats = b.bill.Repeats(); b.bill.Total.Attempts+b.bill.Running.Attempts > 0 {
		p.Cost = new(b.bill.Table(shownCharges))
	}
	p.ByCause, p.ByHost = b.failures.rankings()
	p.MoreGroups = max(0, len(p.Groups)-defaults.SummaryEntries)
	p.Groups = p.Groups[:len(p.Groups)-p.MoreGroups]
	for _, state := range display.States {
		if n := b.counts[state]; n > 0 {
			p.Total, p.Counts = p.Total+n, append(p.Counts, count{state, n})
		}
	}
	return p
}

func (p *page) write(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"text": display.Escape, "tasks": display.Tasks, "base": filepath.Base,
	}).Parse(layout)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	if err := t.Execute(out, p); err != nil {
		return err
	}
	return out.Flush()
}
