package ledger

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Text is a user's bytes in a record. JSON holds only UTF-8, so any other byte is written
// as NUL, which no Text contains, and two hex digits.
type Text string

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return []byte(t), nil
	}
	var out []byte
	for rest := string(t); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == utf8.RuneError && size == 1 {
			out = fmt.Appendf(out, "\x00%02x", rest[0])
		} else {
			out = append(out, rest[:size]...)
		}
		rest = rest[size:]
	}
	return out, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(text []byte) error {
	var out []byte
	for {
		plain, rest, escaped := bytes.Cut(text, []byte{0})
		if !escaped {
			*t = Text(out) + Text(plain)
			return nil
		}
		var err error
		if out, err = hex.AppendDecode(append(out, plain...), rest[:min(2, len(rest))]); err != nil || len(rest) < 2 {
			return fmt.Errorf("bad escape in %q", text)
		}
		text = rest[2:]
	}
}

// Convert changes the type of a list of strings, and makes an empty one nil.
func Convert[To, From ~string](from []From) []To {
	if len(from) == 0 {
		return nil
	}
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}

// List is texts in a comparable form: each is followed by NUL. A record holds it as an array.
type List string

// ListOf is the inverse of Strings.
func ListOf(texts []string) List {
	if len(texts) == 0 {
		return ""
	}
	return List(strings.Join(texts, "\x00") + "\x00")
}

// Strings returns nil for an empty list.
func (l List) Strings() []string {
	if l == "" {
		return nil
	}
	return strings.Split(string(l[:len(l)-1]), "\x00")
}

// MarshalJSON implements json.Marshaler.
func (l List) MarshalJSON() ([]byte, error) { return json.Marshal(Convert[Text](l.Strings())) }

// UnmarshalJSON implements json.Unmarshaler.
func (l *List) UnmarshalJSON(data []byte) error {
	var texts []Text
	err := json.Unmarshal(data, &texts)
	*l = ListOf(Convert[string](texts))
	return err
}
