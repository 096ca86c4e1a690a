package bom

import "testing"

func TestDecode(t *testing.T) {
	for data, want := range map[string][2]string{
		"\xff\xfe\xe9\x00\n\x00":           {"é\n", "UTF-16LE"},
		"\xfe\xff\xd8\x3d\xde\x00\x00\n":   {"😀\n", "UTF-16BE"},
		"\xff\xfe\x00\x00a\x00\x00\x00":    {"a", "UTF-32LE"},
		"\x00\x00\xfe\xff\x00\x00\x00\x0a": {"\n", "UTF-32BE"},
		"\xff\xfe":                         {"", "UTF-16LE"},
	} {
		if text, name := Decode([]byte(data)); [2]string{string(text), name} != want || !Marked([]byte(data)) {
			t.Errorf("%q gave %q in %q", data, text, name)
		}
	}
	for _, data := range []string{"", "plain", "\xff\xfe\nrm -r /\n\n\n", "\xff\xfea\x00b", "\xff\xfe\x00\xd8a\x00"} {
		if text, name := Decode([]byte(data)); string(text) != data || name != "" {
			t.Errorf("%q gave %q in %q", data, text, name)
		}
	}
}
