package pipeline

import "reflect"

// twin copies between a type of this package and the internal one that has the same fields.
//
// The released types are declared here, and are no aliases, since `make compatible` can hold only
// such types to what was released. A test sees to it that each pair agrees.
func twin[To any](from any) (to To) {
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
