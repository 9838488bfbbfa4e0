package engine

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
)

//go:embed *.lua
var luaFiles embed.FS

// constants are the values of the upper-case names in the Lua files.
var constants = map[string]any{
	"SECOND": Second, "DAY": Day, "FOREVER": Forever, "UNLIMITED": Unlimited,
	"FIXED": Fixed, "SLIDING": Sliding, "CALENDAR": Calendar, "TOKEN_BUCKET": TokenBucket, "INTERVAL": Interval,
	"PRECISION": precision, "MAX_ENTRIES": maxEntries,
	"MOST_EARLY": mostEarly, "EARLY_SHARE": earlyShare,
	"SLOT_TERM": slotTerm, "PAUSE_TERM": pauseTerm, "MAX_STRIKES": maxStrikes, "STOP": Stop, "BACKOFF": Backoff,
	"TALLY_TERM": TallyTerm, "OVERTAKING": overtaking, "MOST_TOTAL": mostTotal, "THOUSANDTHS": thousandths, "START_GAP": StartGap,
	"LINE_TERM": lineTerm, "CENSUS_GAP": censusGap,
	"SPENT": Spent, "PAUSED": Paused, "BUSY": Busy, "PENDING": Pending, "SLOWED": Slowed, "TURN": Turn,
}

// prelude is what every Lua file can use.
const prelude = `local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max
local format, match, find, sub, byte = string.format, string.match, string.find, string.sub, string.byte
local me, wall, wallText, rules, held, values, buckets, lifetimes
`

// frame takes the files that are defined on demand, those of the general path, and the rest.
const frame = `local rare, defineGeneralPath
defineGeneralPath = function()
defineGeneralPath = function() end
rare = setmetatable({}, { __index = function(_, name)
local file = match(name, '%%l+')
%sreturn rawget(rare, name)
end })
%send
%sreturn wire.main()
`

// Redis runs the whole script for each call, and defining every function would
// take longer than most decisions. So the files are defined in three steps.
var (
	everyCall   = []string{"wire", "shortcut"}                           // at once
	generalPath = []string{"stored", "take", "claim", "window", "tally"} // by defineGeneralPath
)

// Script joins the engine's Lua files and a store's into one script, which ends
// by calling wire.main. It puts the value of each constant, the store's too, in
// place of its name.
//
// A file named window.lua defines names such as window.charge. Those of the files
// listed above become locals. The others become fields of a table, which runs a
// file when one of its names is first used.
func Script(storeFiles fs.FS, storeConstants map[string]any) string {
	var files []string
	var always, general, onDemand strings.Builder
	for _, dir := range []fs.FS{luaFiles, storeFiles} {
		paths, _ := fs.Glob(dir, "*.lua") // the pattern is valid
		for _, path := range paths {
			text, _ := fs.ReadFile(dir, path) // it is embedded
			name := strings.TrimSuffix(path, ".lua")
			switch files = append(files, name); {
			case slices.Contains(everyCall, name):
				fmt.Fprintf(&always, "do\n%send\n", text)
			case slices.Contains(generalPath, name):
				fmt.Fprintf(&general, "do\n%send\n", text)
			default:
				fmt.Fprintf(&onDemand, "if file == %q then\n%send\n", name, text)
			}
		}
	}
	code := fmt.Sprintf(frame, &onDemand, &general, &always)
	code = regexp.MustCompile(`(?m)^ +| *--.*`).ReplaceAllString(code, "")

	locals := make(map[string]bool)
	code = regexp.MustCompile(`\.?\b\w+(\.\w+)*`).ReplaceAllStringFunc(code, func(word string) string {
		file, name, dotted := strings.Cut(word, ".")
		switch value := cmp.Or(constants[word], storeConstants[word]); {
		case value != nil:
			return fmt.Sprintf("%d", value)
		case !dotted || !slices.Contains(files, file):
			return word
		case slices.Contains(everyCall, file), slices.Contains(generalPath, file):
			locals[file+"_"+name] = true
			return file + "_" + name
		}
		return "rare." + file + "_" + name
	})
	return prelude + "local " + strings.Join(slices.Sorted(maps.Keys(locals)), ", ") + "\n" + code
}
