package wire

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

const full = `{"ticket":"12-4051.0.1","fence":"18446744073709551615","hold_ms":10000,"claim_hold_ms":59980,` +
	`"hold_limit_ms":70000,` +
	`"timeout_ms":0,"namespace":"default","job":"对账","run":"12-4051","due_ms":1798761600000,"date":"2027-01-01",` +
	`"local_time":"2027-01-01T08:00:00+08:00","timezone":"Asia/Shanghai","shard":1,"shards":3,"attempt":2,` +
	`"param":"Beijing","payload":"{\"a\":\"\u5bf9\\\"}","timer":"t","timer_version":"7","manual":true,"inputs":"",` +
	`"idempotency_key":"k","handler":{"group":"billing","name":"settle","param":"p"},"newer":false,"newest":1}`

func answer(grants ...string) string { return `{"grants":[` + strings.Join(grants, ",") + `]}` }

func TestScanningSetsEveryField(t *testing.T) {
	grants, ok := ScanGrants([]byte(answer(full)))
	if !ok {
		t.Fatal("it gave up")
	}
	for _, value := range []reflect.Value{reflect.ValueOf(*grants[0]), reflect.ValueOf(grants[0].Handler)} {
		for i := range value.NumField() {
			if value.Field(i).IsZero() {
				t.Errorf("%s is not in the sample, or is not scanned", value.Type().Field(i).Name)
			}
		}
	}
}

func FuzzDecodingAgreesWithTheStandardLibrary(f *testing.F) {
	for _, text := range []string{answer(), answer(full, full, `{"ticket":"a"}`), answer(full) + "x", `{}`, `{"grants": []}`} {
		f.Add([]byte(text))
	}
	for _, member := range []string{
		`"due_ms":-5`, `"due_ms":01`, `"due_ms":1.5`, `"due_ms":9223372036854775808`, `"fence":"18446744073709551616"`,
		`"Job":"a"`, `"j\u006fb":"a"`, `"job":"\x"`, "\"job\":\"\xff\n\"", "\"job\":\"\xff\"", `"inputs":null`, `"new":[{}]`, `"job":"a",`,
	} {
		f.Add([]byte(answer("{" + member + "}")))
	}
	for length := range len(answer(full)) {
		f.Add([]byte(answer(full)[:length]))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var got, want Grants
		valid := json.Unmarshal(text, &want) == nil && want.Grants != nil
		if got.Decode(text) != valid || (valid && !reflect.DeepEqual(got, want)) {
			t.Errorf("they differ on %q", text)
		}
	})
}
