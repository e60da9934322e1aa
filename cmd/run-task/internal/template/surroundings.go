package template

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// surroundings is what the constructs around a placeholder mean for its value.
type surroundings struct {
	// These describe the innermost command only.
	quoted     bool // in double quotes, or a here-document that expands
	operand    bool // inside ${...}
	arithmetic bool

	// indirect says that the value itself must not be written here.
	indirect bool
	// delimiter is that of a here-document that expands nothing.
	delimiter string
	// reader is what will take the finished text as code.
	reader  string
	refusal error
}

func (p place) surroundings() surroundings {
	var s surroundings
	nested := false
	for i, node := range p.path[:len(p.path)-1] {
		child := p.path[i+1]
		switch n := node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst:
			s.quoted, s.operand, s.arithmetic, nested = false, false, false, true
			if sub, ok := n.(*syntax.CmdSubst); ok && sub.Backquotes {
				if s.indirect = true; strings.Contains(p.text(n), `\`) {
					s.refusal = errors.New("in backquotes that hold a backslash; write $(...) instead")
				}
			}
		case *syntax.ArrayExpr:
			s.indirect = s.indirect || nested // bash 5.2 misreads an escaped quote there
		case *syntax.DblQuoted:
			s.quoted = true
		case *syntax.ParamExp:
			s.quoted, s.operand, s.indirect = false, true, true
			s.arithmetic = s.arithmetic || child == n.Index || n.Slice != nil
		case *syntax.Redirect:
			p.redirect(&s, n, child, nested)
			if stmt, ok := p.path[i-1].(*syntax.Stmt); ok && (child == n.Hdoc || n.Op == syntax.WordHdoc) {
				s.reader = cmp.Or(s.reader, p.inputReader(stmt))
			}
		case *syntax.BinaryCmd:
			if (n.Op == syntax.Pipe || n.Op == syntax.PipeAll) && child == n.X {
				s.reader = cmp.Or(s.reader, p.inputReader(n.Y))
			}
		case *syntax.CallExpr:
			s.reader = cmp.Or(s.reader, p.argumentReader(n, child))
		case *syntax.DeclClause:
			s.reader = cmp.Or(s.reader, p.declarationReader(n, child))
		case *syntax.UnaryTest:
			if n.Op == syntax.TsVarSet || n.Op == syntax.TsRefVar {
				s.reader = "the test for a variable"
			}
		default:
			s.arithmetic = s.arithmetic || calculates(n, child)
		}
	}
	return s
}

// calculates reports whether bash evaluates this child of a node as arithmetic.
func calculates(node, child syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return true
	case *syntax.Assign:
		return child == n.Index
	case *syntax.ArrayElem:
		return child == n.Index
	case *syntax.BinaryTest:
		return slices.Contains([]syntax.BinTestOperator{syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr}, n.Op)
	}
	return false
}

var unquoted = strings.NewReplacer(`\`, "", `'`, "", `"`, "").Replace

func (p place) redirect(s *surroundings, r *syntax.Redirect, child syntax.Node, nested bool) {
	word := p.text(r.Word)
	switch {
	case r.Op == syntax.DplOut:
		s.reader = "the redirection >&" // it expands a file's name twice
	case r.Op != syntax.Hdoc && r.Op != syntax.DashHdoc:
	case child != r.Hdoc:
		s.refusal = errors.New("as the delimiter of a here-document")
	case unquoted(word) == word:
		s.quoted, s.indirect = true, true
	case nested:
		s.refusal = errors.New("in a here-document with a quoted delimiter inside $(...); take the quotes off the delimiter")
	case strings.ContainsAny(strings.Trim(word, `\'"`), `\'"$`) || unquoted(word) == "":
		s.refusal = errors.New("in a here-document with this delimiter; use a plain word, like 'END'")
	default:
		s.delimiter = unquoted(word)
	}
}

// words are a command's, without their quotes or the prefixes that only pass them on.
func (p place) words(args []*syntax.Word) []string {
	var words []string
	for _, arg := range args {
		word := unquoted(p.text(arg))
		if len(words) > 0 || !slices.Contains([]string{"command", "builtin", "exec", "env", "nice", "nohup"}, word) {
			words = append(words, word)
		}
	}
	return words
}

// inputReader names the shell, if any, that a command starts to run its standard input.
func (p place) inputReader(stmt *syntax.Stmt) string {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok {
		return ""
	}
	words := p.words(call.Args)
	switch at := slices.IndexFunc(words, isShell); {
	case len(words) > 0 && slices.Contains([]string{"ssh", "sbatch", "qsub", "bsub"}, path.Base(words[0])):
		return words[0]
	case at < 0 || isScript(words):
		return ""
	default:
		for i, word := range words[at+1:] {
			if word == "-s" {
				break
			}
			if isFile := !strings.HasPrefix(word, "-") && !takesOption(words[at+i]); isFile {
				return ""
			}
		}
		return words[at]
	}
}

func (p place) argumentReader(call *syntax.CallExpr, child syntax.Node) string {
	at := slices.IndexFunc(call.Args, func(w *syntax.Word) bool { return w == child })
	before := p.words(call.Args[:max(at, 0)])
	if len(before) == 0 {
		return ""
	}
	// The subscript in a variable's name is evaluated.
	namesVariable := slices.Contains([]string{"read", "unset", "let", "mapfile", "readarray"}, before[0]) ||
		slices.Contains([]string{"printf", "test", "["}, before[0]) && before[len(before)-1] == "-v"
	switch {
	case namesVariable:
		return before[0]
	case isScript(before):
		return "the inner shell"
	}
	return rereader(before, unquoted(p.text(child)))
}

func (p place) declarationReader(decl *syntax.DeclClause, child syntax.Node) string {
	for _, arg := range decl.Args {
		if arg.Name != nil || arg.Value == nil {
			continue
		}
		option := unquoted(p.text(arg.Value))
		if arg == child || strings.HasPrefix(option, "-") && strings.ContainsAny(option, "aAin") {
			if assign, ok := child.(*syntax.Assign); ok && assign.Array != nil && !strings.Contains(option, "i") {
				continue
			}
			return decl.Variant.Value
		}
	}
	return ""
}

// restrict narrows a filling to the values that are safe if its text is read again.
func (s surroundings) restrict(f filling) filling {
	if s.reader == "" {
		return f
	}
	check, quote := inert(s.reader), f.quote
	f.quote = func(value string) (string, error) {
		if _, err := check(value); err != nil {
			return "", err
		}
		return quote(value)
	}
	return f
}
