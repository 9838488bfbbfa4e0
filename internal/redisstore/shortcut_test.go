package redisstore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/redistest"
	"github.com/httpquota/httpquota/internal/store"
)

// changedScript returns the script with its one call of the shortcut replaced.
func changedScript(t *testing.T, call string) string {
	const original = "shortcut_take(batch[i])"
	if strings.Count(Source, original) != 1 {
		t.Fatalf("the script does not have %q once", original)
	}
	return strings.Replace(Source, original, call, 1)
}

func randomBatch(r *rand.Rand, rule *engine.Rule) (ops []engine.Op) {
	for range 1 + r.IntN(3) {
		c := engine.Charge{Rule: rule, ID: engine.ID{byte(1 + r.IntN(2))}, Cost: []int64{0, 1, 1, 1, 2, 20}[r.IntN(6)], Hears: r.IntN(20) > 0, Patient: r.IntN(2) == 0}
		switch now := engine.Micros(time.Now().UnixMicro()); r.IntN(40) {
		case 0:
			ops = append(ops, &engine.Cancel{Parts: []engine.Part{{Charge: c, Calls: 1, At: now}}})
		case 1:
			ops = append(ops, &engine.Reset{Charge: c})
		default:
			ops = append(ops, &engine.Take{Charges: []engine.Charge{c}, Calls: []int32{0, 1, 1, 1, 7}[r.IntN(5)]})
		}
	}
	return ops
}

func TestShortcutAgreesWithTheGeneralPathByteForByte(t *testing.T) {
	// The first script marks what the shortcut has decided. Both also return their writes.
	const spy = "local writes, real = '', redis\nlocal redis = { call = function(...) local a = { ... }\n" +
		"if (a[1] == 'SET' or a[1] == 'DEL') and a[2] ~= KEYS[1] then writes = writes .. '|' .. table.concat(a, ' ') end\nreturn real.call(...) end }\n"
	scripts := []string{changedScript(t, "(function(r) return r and '*' .. r end)(shortcut_take(batch[i]))"), changedScript(t, "nil")}
	for i, script := range scripts {
		scripts[i] = spy + strings.Replace(script, "return wire_main()", "return wire_main() .. writes", 1)
	}
	redistest.SimulateReal(t, func(t *testing.T, server *redistest.Redis) {
		client, shortcuts := server.Client(), 0
		for seed := range uint64(24) {
			r, skew := rand.New(rand.NewPCG(seed, 3)), time.Duration(0)
			rule := &engine.Rule{Name: "api", Whole: engine.ID{9}, Limits: []engine.Limit{{
				Kind: []engine.Kind{engine.Sliding, engine.Fixed, engine.Calendar}[seed%3], N: []int64{60, 1000, 1e9}[r.IntN(3)],
				Window: []engine.Micros{engine.Second, engine.Minute}[r.IntN(2)], Margin: 50_000, Location: time.UTC,
			}}}
			for seq := range int64(80) {
				time.Sleep(time.Duration(r.Int64N([]int64{1, 30, 30, 400, 400, 400, 50_000}[r.IntN(7)])) * time.Millisecond)
				if r.IntN(100) == 0 {
					skew -= time.Second
				}
				server.SetSkew(skew)
				ops := randomBatch(r, rule)
				var outcomes [2]string
				for i, script := range scripts {
					keys := newKeyspace(fmt.Sprint(seed, "-", i))
					e := encoder{
						keyspace: keys, replica: "a", replyKey: keys.reply("a"), holds: new(store.Holds),
						keyIndex: make(map[engine.ID]int64), ruleIndex: make(map[*engine.Rule]encodedRule),
					}
					e.begin(engine.Micros(time.Now().Add(skew).UnixMicro()))
					for _, op := range ops {
						var calls int32
						if take, ok := op.(*engine.Take); ok {
							calls = take.Calls
						}
						e.op(op, calls)
					}
					text, err := client.Eval(t.Context(), script, e.keys, e.argument(seq+1, true)).Text()
					if err != nil {
						t.Fatal(err)
					}
					shortcuts += strings.Count(text, "*")
					parts := strings.Split(strings.NewReplacer("*", "", string(keys), "").Replace(text), "|")
					slices.Sort(parts[1:])
					outcomes[i] = strings.Join(parts, "|")
				}
				if outcomes[0] != outcomes[1] {
					t.Fatalf("seed %d, batch %d:\nshortcut %q\ngeneral  %q", seed, seq, outcomes[0], outcomes[1])
				}
			}
		}
		if t.Log(shortcuts, "shortcuts"); shortcuts < 500 {
			t.Errorf("only %d ops took the shortcut", shortcuts)
		}
	})
}
