package template

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func plain(t *testing.T, text string, columns *Columns, row ...string) string {
	t.Helper()
	compiled, err := Plain(text, columns)
	require.NoError(t, err, text)
	filled, err := compiled.Fill(row)
	require.NoError(t, err, text)
	return filled
}

func TestOtherLanguagesKeepTheirBraces(t *testing.T) {
	for _, text := range []string{
		"{print $1}", "{print}", "{ print x }", "NR>1{next}", "{if(x){print}}", "{n++}", "${x}", "${HOME:-a}", "{x,y}", "{1..5}", "{a..z}",
		"[0-9]{3}", "a{2,}", "{}", `{"x": {"y": 1}}`, "{{.ID}}", "{ a; }", `\{x\}`, "{", "}{",
	} {
		assert.Equal(t, text, plain(t, text, xy, "1", "2"))
	}
}

func TestDoubledBracesAreLiteralAndValuesAreNotFilledAgain(t *testing.T) {
	assert.Equal(t, "{x} %{http_code} {} {{y}} {{y},2}", plain(t, "{{x}} %{{http_code}} {{}} {{{x}}} {{x},{y}}", xy, "{y}", "2"))
	assert.Equal(t, "{} {name} a", plain(t, "{{}} {{name}} {}", nil, "a"))
}

func TestAColumnIsFoundHoweverItIsSpelled(t *testing.T) {
	columns := NewColumns([]string{"#Sample ID", "Mass (mg)", "R1", "r1", "No.", "Zoe\u0308"})
	assert.Equal(t, "a a b c d e f", plain(t, "{sample_id} {SampleID} {mass (mg)} {R1} {r1} {no.} {zoë}", columns, "a", "b", "c", "d", "e", "f"))
	_, err := Plain("{r_1}", columns)
	assert.ErrorContains(t, err, "could be column 3 or column 4")
}

func TestAMistypedColumnListsThemAndSuggestsTheNearest(t *testing.T) {
	columns := NewColumns([]string{"Sample ID", "column"})
	for text, nearest := range map[string]string{"{colum}": "{column}", "{colum/.}": "{column}", "{Sampel ID}": "{Sample ID}"} {
		_, err := Plain(text, columns)
		assert.ErrorContains(t, err, "there is no column "+text+"; the nearest is "+nearest+". The columns are {Sample ID} {column}")
	}
	_, err := Plain("{/.}", columns)
	assert.ErrorContains(t, err, "is for a plain list")
}

func TestFormsGiveThePartsOfAPath(t *testing.T) {
	for path, want := range map[string]string{
		"d/e/a.fq.gz": "d/e/a.fq|a.fq.gz|a.fq|d/e", "d.x/a": "d.x/a|a|a|d.x", "a.b": "a|a.b|a|.", "/a": "/a|a|a|/", "d/e/": "d/e/|||d",
	} {
		assert.Equal(t, want, plain(t, "{.}|{/}|{/.}|{//}", nil, path))
		assert.Equal(t, want, plain(t, "{x.}|{x/}|{x/.}|{x//}", xy, path))
	}
}
