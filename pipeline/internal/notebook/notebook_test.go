package notebook

import (
	"slices"
	"strings"
	"testing"
)

func TestEachLineOfSourceHasTheLineOfTheFile(t *testing.T) {
	book := Parse([]byte(`{"cells": [
		{"source": [
			"a = ", "\"1\"\n",
			"b\nc"], "Source": ["decoy"], "outputs": [{"source": "no"}], "cell_type": "code"},
		{"cell_type": "markdown", "source": "decoy", "attachments": {},
			"source": "# T\n"}],
		"metadata": {"kernelspec": {"name": "ir"}}}`))
	want := []Line{{2, "⟦code cell⟧"}, {3, `a = "1"`}, {4, "b"}, {4, "c"}, {6, "⟦markdown cell⟧"}, {6, "# T"}}
	if book == nil || !slices.Equal(book.Lines, want) || book.Kernel != "ir" {
		t.Errorf("got %+v", book)
	}
}

func TestAnythingElseIsNoNotebook(t *testing.T) {
	for _, text := range []string{
		``, `[]`, `{}`, `{"cells": [`, `{"cells": []`, `{"cells": []} x`, `{"cells": [], "worksheets": []}`,
		`{"cells": [{"cell_type": "code"}]}`, `{"cells": [{"cell_type": "code", "source": [1]}]}`,
		`{"cells": [{"cell_type": "other", "source": ""}]}`, `{"cells": [], "x": [1,]}`,
		`{"cells": [{"cell_type": "code", "source": "` + "\xe9" + `"}]}`,
	} {
		if book := Parse([]byte(text)); book != nil {
			t.Errorf("%q gave %+v", text, book)
		}
	}
}

func TestACredentialIsAllThatIsKeptOfAnOutput(t *testing.T) {
	key := "AKIA" + strings.Repeat("Q", 16)
	book := Parse([]byte(`{"cells": [{"cell_type": "code", "outputs": [
		{"text": ["hello",
			"the key is ` + key + `"]}],
		"source": ["print(env)"]}]}`))
	want := []Line{{3, "⟦output⟧ " + key}, {4, "⟦code cell⟧"}, {4, "print(env)"}}
	if !slices.Equal(book.Lines, want) {
		t.Error(book.Lines)
	}
}

func TestACellsMarkHasItsTags(t *testing.T) {
	for metadata, want := range map[string]string{
		`{"tags": ["parameters", "a\nb"]}`: `⟦code cell, tags ["parameters" "a\nb"]⟧`,
		`{"tags": [], "Tags": ["decoy"]}`:  "⟦code cell⟧",
		`7`:                                "⟦code cell⟧",
	} {
		book := Parse([]byte(`{"cells": [{"cell_type": "code", "source": "", "metadata": ` + metadata + `}]}`))
		if got := string(book.Text()); got != want+"\n" {
			t.Errorf("%s gave %q", metadata, got)
		}
	}
}
