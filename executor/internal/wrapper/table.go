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

// A row is one line of fields with tabs between them, and a field is words of bash. First comes
// the number of attempts, then a field for each, then those that attempts share, then rowEnd,
// which a row that is cut short lacks. A lane parses only the fields that it uses.
const (
	tableStart = `gx_main "$LINENO" `
	fieldGap   = "\t"
	rowEnd     = "end"
)

// The words of an attempt's field, in the order in which gx_attempt takes them. If it has any
// list, the words from wordArgvCount on are there too, followed by Argv, Env, Outputs and Optional.
const (
	wordPlace = iota
	wordSharedField
	wordName
	wordHash
	wordScript
	wordArgvCount
	wordOutputCount
	wordEnvKinds
	attemptWords
)

// The words of a shared field, in the order in which gx_take_shared takes them. The rules follow.
const (
	wordDir = iota
	wordEnvHash
	wordNanoseconds
	wordAllowOOM
	wordCPUs
	wordMemory
	wordSetup
	wordCheckedSetup
	sharedWords
)

var errMalformed = errors.New("malformed")

func appendRow(out []byte, attempts []Attempt) []byte {
	var shared []byte
	numbers := map[string]int{}
	out = strconv.AppendInt(out, int64(len(attempts)), 10)
	for _, a := range attempts {
		field := appendField(nil, sharedWordsOf(a))
		number, seen := numbers[string(field)]
		if !seen {
			number = 1 + len(attempts) + len(numbers)
			numbers[string(field)] = number
			shared = append(shared, field...)
		}
		out = appendField(out, ownWordsOf(a, number))
	}
	return append(append(out, shared...), fieldGap+rowEnd...)
}

func sharedWordsOf(a Attempt) []string {
	return append([]string{
		wordDir:          a.Dir,
		wordEnvHash:      a.EnvHash,
		wordNanoseconds:  strconv.FormatInt(int64(a.Time), 10),
		wordAllowOOM:     strconv.FormatBool(a.AllowOOM),
		wordCPUs:         strconv.Itoa(a.CPUs),
		wordMemory:       strconv.FormatInt(a.Memory, 10),
		wordSetup:        a.Setup,
		wordCheckedSetup: checkedSetup(a.Setup),
	}, a.Rules.words()...)
}

func ownWordsOf(a Attempt, sharedField int) []string {
	kinds := make([]byte, len(a.Env))
	for i, entry := range a.Env {
		kinds[i] = byte(rundir.KindOf(entry))
	}
	words := slices.Concat([]string{
		wordPlace:       filepath.Base(rundir.Dir("/").Shard(a.ID.Shard())) + "/" + a.ID.String(),
		wordSharedField: strconv.Itoa(sharedField),
		wordName:        a.Name,
		wordHash:        a.Hash,
		wordScript:      a.Script,
		wordArgvCount:   strconv.Itoa(len(a.Argv)),
		wordOutputCount: strconv.Itoa(len(a.Outputs)),
		wordEnvKinds:    string(kinds),
	}, a.Argv, a.Env, a.Outputs, a.Optional)
	if len(words) == attemptWords {
		return words[:wordArgvCount]
	}
	return words
}

func parseRow(line string) ([]Attempt, error) {
	fields := strings.Split(line, fieldGap)
	count, err := strconv.Atoi(fields[0])
	if err != nil || count < 0 || count >= len(fields) {
		return nil, errMalformed
	}
	var attempts []Attempt
	for _, field := range fields[1 : 1+count] {
		a, err := parseAttempt(cutWords(field), fields)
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

func parseAttempt(words, fields []string) (Attempt, error) {
	if len(words) == wordArgvCount {
		words = append(words, "0", "0", "")
	}
	if len(words) < attemptWords {
		return Attempt{}, errMalformed
	}
	id, idErr := rundir.ParseAttemptID(filepath.Base(words[wordPlace]))
	shared, sharedErr := strconv.ParseUint(words[wordSharedField], 10, 29)
	argv, argvErr := strconv.ParseUint(words[wordArgvCount], 10, 29)
	outputs, outputsErr := strconv.ParseUint(words[wordOutputCount], 10, 29)
	lists, env := words[attemptWords:], len(words[wordEnvKinds])
	if errors.Join(idErr, sharedErr, argvErr, outputsErr) != nil || int(shared) >= len(fields) || int(argv+outputs)+env > len(lists) {
		return Attempt{}, errMalformed
	}
	take := func(n int) (list []string) {
		list, lists = append(list, lists[:n]...), lists[n:]
		return list
	}
	a, err := parseShared(cutWords(fields[shared]))
	a.ID, a.Name, a.Hash, a.Script = id, words[wordName], words[wordHash], words[wordScript]
	a.Argv, a.Env, a.Outputs = take(int(argv)), take(env), take(int(outputs))
	a.Optional = take(len(lists))
	return a, err
}

func parseShared(words []string) (Attempt, error) {
	if len(words) < sharedWords {
		return Attempt{}, errMalformed
	}
	limit, limitErr := strconv.ParseInt(words[wordNanoseconds], 10, 64)
	cpus, cpusErr := strconv.Atoi(words[wordCPUs])
	memory, memoryErr := strconv.ParseInt(words[wordMemory], 10, 64)
	rules, rulesErr := parseRules(words[sharedWords:])
	if err := errors.Join(limitErr, cpusErr, memoryErr, rulesErr); err != nil {
		return Attempt{}, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return Attempt{
		Dir: words[wordDir], EnvHash: words[wordEnvHash], Time: time.Duration(limit), AllowOOM: words[wordAllowOOM] == "true",
		CPUs: cpus, Memory: memory, Setup: words[wordSetup], Rules: rules,
	}, nil
}

func appendField(out []byte, words []string) []byte {
	return appendWords(append(append(out, fieldGap...), rundir.Quote(words[0])...), words[1:])
}

func appendWords(out []byte, words []string) []byte {
	for _, word := range words {
		out = append(append(out, ' '), rundir.Quote(word)...)
	}
	return out
}

func cutWords(field string) (words []string) {
	for more := true; more; {
		var word string
		word, field = rundir.CutWord(field)
		words = append(words, word)
		field, more = strings.CutPrefix(field, " ")
	}
	return words
}
