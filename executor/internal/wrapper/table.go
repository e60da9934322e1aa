package wrapper

import (
	"errors"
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
	wordRuleCount
	attemptWords
)

var errMalformed = errors.New("malformed")

func appendRow(out []byte, attempts []Attempt) []byte {
	out = append(out, rowStart...)
	for _, a := range attempts {
		rules := a.Rules.words()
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
			wordRuleCount:   strconv.Itoa(len(rules)),
		}
		out = appendWords(append(out, attemptStart...), slices.Concat(fixed, a.Argv, a.Env, rules, a.Outputs))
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
			word, rest = rundir.CutWord(rest[1:])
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
	if len(words) < attemptWords {
		return Attempt{}, errMalformed
	}
	id, idErr := rundir.ParseAttemptID(words[wordID])
	limit, limitErr := strconv.ParseInt(words[wordNanoseconds], 10, 64)
	argv, argvErr := strconv.ParseUint(words[wordArgvCount], 10, 30)
	env, envErr := strconv.ParseUint(words[wordEnvCount], 10, 30)
	count, countErr := strconv.ParseUint(words[wordRuleCount], 10, 29)
	lists := words[attemptWords:]
	if errors.Join(idErr, limitErr, argvErr, envErr, countErr) != nil || int(argv+env+count) > len(lists) {
		return Attempt{}, errMalformed
	}
	var rules Rules
	if count > 0 {
		var err error
		if rules, err = parseRules(lists[argv+env : argv+env+count]); err != nil {
			return Attempt{}, err
		}
	}
	return Attempt{
		Rules:    rules,
		ID:       id,
		Name:     words[wordName],
		Hash:     words[wordHash],
		Script:   words[wordScript],
		Argv:     append([]string(nil), lists[:argv]...),
		Dir:      words[wordDir],
		EnvHash:  words[wordEnvHash],
		Env:      append([]string(nil), lists[argv:argv+env]...),
		Outputs:  append([]string(nil), lists[argv+env+count:]...),
		Time:     time.Duration(limit),
		AllowOOM: words[wordAllowOOM] == "true",
	}, nil
}

func appendWords(out []byte, words []string) []byte {
	for _, word := range words {
		out = append(append(out, ' '), rundir.Quote(word)...)
	}
	return out
}
