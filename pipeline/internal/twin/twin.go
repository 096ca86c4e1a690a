// Package twin copies between a type of package pipeline and the internal one that has the same fields.
//
// The released types are no aliases, since `make compatible` can hold only declared types to what was
// released. A test of package pipeline sees to it that each pair agrees.
package twin

import "reflect"

// Of returns the value as its twin.
func Of[To any](from any) (to To) {
	copyValue(reflect.ValueOf(&to).Elem(), reflect.ValueOf(from))
	return to
}

func copyValue(to, from reflect.Value) {
	switch {
	case from.IsZero():
	case from.CanConvert(to.Type()):
		to.Set(from.Convert(to.Type()))
	case from.Kind() == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		copyValue(to.Elem(), from.Elem())
	case from.Kind() == reflect.Slice:
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			copyValue(to.Index(i), from.Index(i))
		}
	default:
		for i := range from.NumField() {
			copyValue(to.Field(i), from.Field(i))
		}
	}
}
