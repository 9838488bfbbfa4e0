package quotafile

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

// checkSchema returns a function that validates a file as an editor would.
func checkSchema() func(text string) error {
	schema := jsonschema.NewCompiler().MustCompile("schema.json")
	return func(text string) error {
		var value any
		if json.Unmarshal([]byte(text), &value) != nil {
			if err := yaml.Unmarshal([]byte(text), &value); err != nil {
				panic(err)
			}
		}
		return schema.Validate(value)
	}
}

func TestSchemaAcceptsWhatLoads(t *testing.T) {
	check, texts := checkSchema(), slices.Concat(spellings...)
	recipes := must(filepath.Glob("../examples/recipes/*.yaml"))
	if len(recipes) == 0 {
		t.Fatal("found no recipes")
	}
	for _, path := range append(recipes, "testdata/everything.yaml", "testdata/everything.json") {
		texts = append(texts, string(must(os.ReadFile(path))))
	}
	for _, text := range texts {
		if err := check(text); err != nil {
			t.Errorf("%s\n%v", text, err)
		}
	}
}

func TestSchemaRefusesMistakesOfForm(t *testing.T) {
	check := checkSchema()
	for _, m := range mistakesOfForm {
		if check(m.text) == nil {
			t.Errorf("the schema accepts:\n%s", m.text)
		}
	}
}

func TestSchemaAndLoaderAgreeOnRates(t *testing.T) {
	check := checkSchema()
	for _, kind := range []string{"sliding: ", "zone: UTC\n    calendar: "} {
		for _, count := range []string{"7", "1,000", "1 000", "10,00", "1.5", "07", "0", "7 calls", "7 cats"} {
			for _, per := range []string{"/", " Per ", "per"} {
				for period := range strings.SplitSeq("ms,S,sec,m,M,1m,1M,MIN,2 hrs,1 day,1h30m,1h30,1.5d,week,mo,1 Month,2mo,60,y", ",") {
					text := inRule("limits:\n    " + kind + count + per + period)
					if _, err := parseString(text); (err == nil) != (check(text) == nil) {
						t.Errorf("%s\nloader: %v\nschema: %v", text, err, check(text))
					}
				}
			}
		}
	}
}

func TestSchemaAndLoaderKnowTheSameKeys(t *testing.T) {
	type object struct {
		Properties  map[string]any
		Definitions map[string]object
	}
	var schema object
	if err := json.Unmarshal(must(os.ReadFile("schema.json")), &schema); err != nil {
		t.Fatal(err)
	}
	const unknown = "unheard_of: 1"
	for text, o := range map[string]object{
		atTop(unknown):                         schema,
		inRule(unknown):                        schema.Definitions["rule"],
		inRule("limits: {" + unknown + "}"):    schema.Definitions["limit"],
		inRule("costs: {" + unknown + "}"):     schema.Definitions["cost"],
		inRule("overrides: {" + unknown + "}"): schema.Definitions["override"],
		inRule("replies: {" + unknown + "}"):   schema.Definitions["reply"],
		inRule("usage: {" + unknown + "}"):     schema.Definitions["formula"],
	} {
		want := "use one of " + strings.Join(slices.Sorted(maps.Keys(o.Properties)), ", ")
		if _, err := parseString(text); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("loader: %v\nschema: %s", err, want)
		}
	}
}
