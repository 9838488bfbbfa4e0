package engine

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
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

// prelude is what every Lua file can use. A file named window.lua fills the
// table window, when that is first used: Redis runs the whole script for each
// call, and defining every function would take longer than most decisions.
const prelude = `local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max
local format, match, find, sub, byte = string.format, string.match, string.find, string.sub, string.byte
local lazy = { __index = function(file, name) setmetatable(file, nil)[1]() return file[name] end }
local function file(fill) return setmetatable({ fill }, lazy) end
local me, wall, rules, held, values, buckets
`

// Script joins the engine's Lua files and a store's into one script, which ends
// by calling wire.main. It puts the value of each constant, the store's too, in
// place of its name.
func Script(storeFiles fs.FS, storeConstants map[string]any) string {
	var names []string
	var body strings.Builder
	for _, files := range []fs.FS{luaFiles, storeFiles} {
		paths, _ := fs.Glob(files, "*.lua") // the pattern is valid
		for _, path := range paths {
			text, _ := fs.ReadFile(files, path) // it is embedded
			name := strings.TrimSuffix(path, ".lua")
			names = append(names, name)
			fmt.Fprintf(&body, "%s = file(function()\n%send)\n", name, text)
		}
	}
	values := maps.Clone(constants)
	maps.Copy(values, storeConstants)
	code := regexp.MustCompile(`\b[A-Z][A-Z_]+\b`).ReplaceAllStringFunc(body.String(), func(name string) string {
		if value, ok := values[name]; ok {
			return fmt.Sprintf("%d", value)
		}
		return name
	})
	return prelude + "local " + strings.Join(names, ", ") + "\n" + code + "return wire.main()\n"
}
