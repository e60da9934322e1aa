package wrapper

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gridexec/gridexec/executor/internal/rundir"
)

// A row is one line, "{ :; gx_attempt WORD... ; gx_attempt WORD... ; }". The braces make a row
// that is cut short a syntax error, and not a shorter command.
const (
	tableStart   = `gx_main "$LINENO" `
	rowStart     = "{ :;"
	rowEnd       = " }"
	attemptStart = " gx_attempt"
	attemptEnd   = " ;"
)

// The words of an attempt, in the order in which gx_attempt takes them. Argv, Env and Outputs follow.
const (
	wordID = iota
	wordShard
	wordName
	wordHash
	wordDir
	wordEnvHash
	wordNanoseconds
	wordAllowOOM
	wordScript
	wordArgvCount
	wordEnvCount
	fixedWords
)

var errMalformed = errors.New("malformed")

func appendRow(out []byte, attempts []Attempt) []byte {
	out = append(out, rowStart...)
	for _, a := range attempts {
		fixed := []string{
			wordID:          a.ID.String(),
			wordShard:       filepath.Base(rundir.Dir("/").Shard(a.ID.Shard())),
			wordName:        a.Name,
			wordHash:        a.Hash,
			wordDir:         a.Dir,
			wordEnvHash:     a.EnvHash,
			wordNanoseconds: strconv.FormatInt(int64(a.Time), 10),
			wordAllowOOM:    strconv.FormatBool(a.AllowOOM),
			wordScript:      a.Script,
			wordArgvCount:   strconv.Itoa(len(a.Argv)),
			wordEnvCount:    strconv.Itoa(len(a.Env)),
		}
		out = appendWords(append(out, attemptStart...), slices.Concat(fixed, a.Argv, a.Env, a.Outputs))
		out = append(out, attemptEnd...)
	}
	return append(out, rowEnd...)
}

func parseRow(line string) ([]Attempt, error) {
	var attempts []Attempt
	rest := strings.TrimPrefix(line, rowStart)
	for strings.HasPrefix(rest, attemptStart) {
		rest = rest[len(attemptStart):]
		var words []string
		for strings.HasPrefix(rest, " ") && !strings.HasPrefix(rest, attemptEnd) {
			var word string
			word, rest = cutWord(rest[1:])
			words = append(words, word)
		}
		rest = strings.TrimPrefix(rest, attemptEnd)
		a, err := parseAttempt(words)
		if err != nil {
			return nil, err
		}
		attempts = append(attempts, a)
	}
	// A row has one spelling, so this finds whatever the lenient reading passed over.
	if string(appendRow(nil, attempts)) != line {
		return nil, errMalformed
	}
	return attempts, nil
}

func parseAttempt(words []string) (Attempt, error) {
	if len(words) < fixedWords {
		return Attempt{}, errMalformed
	}
	id, idErr := rundir.ParseAttemptID(words[wordID])
	limit, limitErr := strconv.ParseInt(words[wordNanoseconds], 10, 64)
	argv, argvErr := strconv.ParseUint(words[wordArgvCount], 10, 30)
	env, envErr := strconv.ParseUint(words[wordEnvCount], 10, 30)
	lists := words[fixedWords:]
	if errors.Join(idErr, limitErr, argvErr, envErr) != nil || int(argv+env) > len(lists) {
		return Attempt{}, errMalformed
	}
	return Attempt{
		ID:       id,
		Name:     words[wordName],
		Hash:     words[wordHash],
		Script:   words[wordScript],
		Argv:     append([]string(nil), lists[:argv]...),
		Dir:      words[wordDir],
		EnvHash:  words[wordEnvHash],
		Env:      append([]string(nil), lists[argv:argv+env]...),
		Outputs:  append([]string(nil), lists[argv+env:]...),
		Time:     time.Duration(limit),
		AllowOOM: words[wordAllowOOM] == "true",
	}, nil
}

func appendWords(out []byte, words []string) []byte {
	for _, word := range words {
		out = append(append(out, ' '), quote(word)...)
	}
	return out
}

const bareBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"

// quote gives one word of bash in printable ASCII, without a "#" that a scheduler could take for
// a directive. General quoting libraries leave both that and valid UTF-8 as they are.
func quote(text string) string {
	if text != "" && strings.Trim(text, bareBytes) == "" {
		return text
	}
	out := []byte("$'")
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || strings.IndexByte(`'\#!`, c) >= 0 {
			out = fmt.Appendf(out, `\%03o`, c)
		} else {
			out = append(out, c)
		}
	}
	return string(append(out, '\''))
}

// cutWord undoes quote for the first word of text.
func cutWord(text string) (word, rest string) {
	quoted, isQuoted := strings.CutPrefix(text, "$'")
	if !isQuoted {
		rest = strings.TrimLeft(text, bareBytes)
		return text[:len(text)-len(rest)], rest
	}
	quoted, rest, _ = strings.Cut(quoted, "'")
	out := make([]byte, 0, len(quoted))
	for i := 0; i < len(quoted); i++ {
		c := quoted[i]
		if c == '\\' && i+3 < len(quoted) {
			n, _ := strconv.ParseUint(quoted[i+1:i+4], 8, 8)
			c, i = byte(n), i+3
		}
		out = append(out, c)
	}
	return string(out), rest
}
