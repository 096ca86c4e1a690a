package pipeline

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/pipeline/internal/record"
)

// shape lists the name, kind and JSON key of every field that can be reached from a type.
func shape(of reflect.Type, path string) (fields []string) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice:
		return shape(of.Elem(), path+" "+of.Kind().String())
	case reflect.Struct:
		for field := range of.Fields() {
			if field.IsExported() {
				fields = append(fields, shape(field.Type, path+" "+field.Name+":"+field.Tag.Get("json"))...)
			}
		}
	}
	return append(fields, path+" "+of.Kind().String())
}

// An event holds a result, which holds all the other twins.
func TestTwinsHaveTheSameFieldsInTheSameOrder(t *testing.T) {
	inner, outer := shape(reflect.TypeFor[record.Event](), ""), shape(reflect.TypeFor[Event](), "")
	if diff := cmp.Diff(inner, outer); diff != "" || len(outer) < 100 {
		t.Errorf("of %d fields (-internal +exported):\n%s", len(outer), diff)
	}
}
