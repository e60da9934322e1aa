package ledger

import (
	"bytes"
	"encoding/json"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Encode gives the payloads of one group of the journal.
func Encode(records []Record) ([][]byte, error) {
	payloads := make([][]byte, len(records))
	for i := range records {
		var err error
		if payloads[i], err = json.Marshal(&records[i]); err != nil {
			return nil, err
		}
	}
	return payloads, nil
}

// Decoder reads payloads of the journal, which is most of the time that a status of a large run takes.
type Decoder struct {
	// ending is that of the last task record, from its settings on. Most tasks in a row have the same.
	ending   []byte
	settings *Settings
	rest     []byte
}

var (
	decoding    = jsonv1.FormatDurationAsNano(true)
	settingsKey = []byte(`,"set":`) // in a string, its quotes would be escaped
)

// Decode reads one payload.
func (d *Decoder) Decode(seq uint64, payload []byte) (r Record, err error) {
	if head, same := bytes.CutSuffix(payload, d.ending); same && d.settings != nil {
		d.rest = append(append(d.rest[:0], head...), "}}"...)
		if jsonv2.Unmarshal(d.rest, &r, decoding) == nil && r.Task != nil {
			r.Task.Settings = d.settings
			return r, nil
		}
		r = Record{}
	}
	if err := jsonv2.Unmarshal(payload, &r, decoding); err != nil {
		return r, fmt.Errorf("record %d of the journal: %w", seq, err)
	}
	if r.Task != nil && !r.Task.Restored {
		if i := bytes.LastIndex(payload, settingsKey); i >= 0 {
			d.ending, d.settings = append(d.ending[:0], payload[i:]...), r.Task.Settings
		}
	}
	return r, nil
}

// Replay returns a function that applies each payload of the journal to all the ledgers.
func Replay(ledgers ...*Ledger) func(seq uint64, payload []byte) error {
	var d Decoder
	return func(seq uint64, payload []byte) error {
		r, err := d.Decode(seq, payload)
		if err != nil {
			return err
		}
		for _, l := range ledgers {
			l.Apply(seq, r)
		}
		return nil
	}
}
