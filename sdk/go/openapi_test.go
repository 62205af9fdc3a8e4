package quorate

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"quorate/internal/wire"
)

// These tests hold the SDK's types to docs/openapi.json. Each field must be in its schema, with a
// type that fits. The API may gain optional fields: Job.Extra carries those of a job, and the rest
// are ignored.

type schema struct {
	Ref                  string `json:"$ref"`
	OneOf, AllOf         []*schema
	Type                 any
	Format               string
	Enum                 []string
	Required             []string
	Properties           map[string]*schema
	Items                *schema
	AdditionalProperties json.RawMessage
}

type schemas map[string]*schema

func loadSchemas() schemas {
	var document struct{ Components struct{ Schemas schemas } }
	must(0, json.Unmarshal(must(os.ReadFile("../../docs/openapi.json")), &document))
	return document.Components.Schemas
}

// resolve follows references, drops the choice of null, and joins the parts of allOf.
func (all schemas) resolve(s *schema) *schema {
	choices := slices.DeleteFunc(slices.Clone(s.OneOf), func(c *schema) bool { return c.Type == "null" })
	switch {
	case s.Ref != "":
		return all.resolve(all[path.Base(s.Ref)])
	case len(choices) == 1:
		return all.resolve(choices[0])
	case s.AllOf != nil:
		joined := &schema{Type: "object", Properties: map[string]*schema{}}
		for _, part := range s.AllOf {
			maps.Copy(joined.Properties, all.resolve(part).Properties)
		}
		return joined
	}
	return s
}

func (s *schema) is(kind string) bool {
	kinds, _ := s.Type.([]any)
	return s.Type == kind || slices.Contains(kinds, any(kind))
}

// jsonFields gives a struct's fields by their names in JSON. An outer field hides an embedded one.
func jsonFields(of reflect.Type) map[string]reflect.StructField {
	if of == reflect.TypeFor[Job]() {
		of = reflect.TypeFor[jobJSON]()
	}
	fields := map[string]reflect.StructField{}
	for i := range of.NumField() {
		field := of.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && field.Type.Kind() == reflect.Pointer {
			maps.Copy(fields, jsonFields(field.Type.Elem()))
		} else if field.Anonymous {
			maps.Copy(fields, jsonFields(field.Type))
		} else if field.IsExported() && name != "-" {
			fields[name] = field
		}
	}
	return fields
}

func (all schemas) check(t *testing.T, where string, of reflect.Type, s *schema, sent bool) {
	s = all.resolve(s)
	fits := false
	switch kind := of.Kind(); {
	case of == reflect.TypeFor[json.RawMessage]():
		fits = true
	case of == reflect.TypeFor[Shards]():
		fits = len(s.OneOf) == 2 && s.OneOf[0].is("integer") && s.OneOf[1].is("array")
	case of == reflect.TypeFor[time.Time]():
		// A timer's expiry may also be a duration, so it has no format.
		fits = s.Format == "date-time" || (where == "NewTimer.expires" && s.is("string"))
	case of == reflect.TypeFor[[]byte]():
		fits = s.Format == "byte"
	case of == reflect.TypeFor[span]() || kind == reflect.String:
		fits = s.is("string")
	case kind == reflect.Bool:
		fits = s.is("boolean")
	case kind == reflect.Int || kind == reflect.Int64 || kind == reflect.Uint64:
		fits = s.is("integer")
	case kind == reflect.Pointer:
		all.check(t, where, of.Elem(), s, sent)
		return
	case kind == reflect.Slice && s.is("array"):
		all.check(t, where+"[]", of.Elem(), s.Items, sent)
		return
	case kind == reflect.Map && s.is("object"):
		var values schema
		must(0, json.Unmarshal(s.AdditionalProperties, &values))
		all.check(t, where+"{}", of.Elem(), &values, sent)
		return
	case kind == reflect.Struct && s.is("object"):
		all.checkFields(t, where, of, s, sent)
		return
	}
	if !fits {
		t.Errorf("%s is a %v, which does not fit %v", where, of, s.Type)
	}
}

func (all schemas) checkFields(t *testing.T, where string, of reflect.Type, s *schema, sent bool) {
	fields := jsonFields(of)
	for name, field := range fields {
		if strings.HasSuffix(field.Tag.Get("json"), ",string") {
			field.Type = reflect.TypeFor[string]()
		}
		if s.Properties[name] == nil {
			t.Errorf("%s has no field %q", where, name)
		} else {
			all.check(t, where+"."+name, field.Type, s.Properties[name], sent)
		}
	}
	for _, name := range s.Required {
		if field, has := fields[name]; sent && (!has || strings.Contains(field.Tag.Get("json"), ",omit")) {
			t.Errorf("%s must always be sent with %q", where, name)
		}
	}
}

func TestTypesFitTheAPI(t *testing.T) {
	all := loadSchemas()
	for name, sent := range map[string]any{
		"Job": Job{}, "NewTimer": Timer{}, "Trigger": Trigger{}, "Poll": wire.Poll{}, "Update": wire.Update{},
		"Upload": wire.Upload{}, "Declare": wire.Declare{}, "InputsRequest": wire.InputsRequest{},
	} {
		all.check(t, name, reflect.TypeOf(sent), all[name], true)
	}
	for name, received := range map[string]any{
		"JobWithStatus": StoredJob{}, "Timer": StoredTimer{}, "Results": Results{}, "Counts": Counts{}, "Count": count{},
		"RunPage": page[Run]{}, "Page_Timer": page[StoredTimer]{}, "Page_JobWithStatus": page[StoredJob]{},
		"Problem": RefusedError{}, "Work": wire.Work{}, "Grants": wire.Grants{}, "Uploaded": wire.Uploaded{},
		"Declared": wire.Declared{},
	} {
		all.check(t, name, reflect.TypeOf(received), all[name], false)
	}
}

func TestConstantsAreTheAPIs(t *testing.T) {
	// A handler has no process, so it never ends with this.
	constants := map[string][]string{"Ending": {"exit"}}
	for _, file := range []string{"job.go", "run.go", "timer.go", "internal/wire/wire.go"} {
		for node := range ast.Preorder(must(parser.ParseFile(token.NewFileSet(), file, nil, 0))) {
			if spec, ok := node.(*ast.ValueSpec); ok && spec.Type != nil && spec.Values != nil {
				name := spec.Type.(*ast.Ident).Name
				constants[name] = append(constants[name], must(strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)))
			}
		}
	}
	all := loadSchemas()
	equal(t, len(constants), 8)
	for name, values := range constants {
		equal(t, slices.Sorted(slices.Values(values)), slices.Sorted(slices.Values(all[name].Enum)))
	}
}
