package learn

import (
	"encoding/base64"
	"encoding/binary"
	"math"

	"github.com/httpquota/httpquota/internal/engine"
)

// format is the first byte of the notes. It must change with the list in
// [memory.visit], so that another release's notes count as none.
const format = 1

// visit passes every stored field through the codec, in the order of the notes.
func (m *memory) visit(c *codec) {
	c.spans(&m.now)
	c.now = m.now
	c.rates(&m.cost)
	c.amounts(&m.declared, &m.start.ceiling)

	f := &m.refusals
	c.times(&f.began, &f.ends)
	c.amounts(&f.calls)
	c.flags(&f.repeated)

	if n := &m.count; c.has(*n != count{}) {
		c.amounts(&n.left, &n.arrived, &n.base, &n.roundTotal, &n.seen, &n.size)
		c.times(&n.round, &n.at, &n.unsure, &n.resets, &n.opens, &n.opened)
		c.spans(&n.trip, &n.resetIn, &n.span, &n.late)
		c.flags(&n.hasReset, &n.refused, &n.roundsDown, &n.passed, &n.carried, &n.chargedLate)
	}
	if r := &m.refill; c.has(*r != refill{}) {
		c.rates(&r.rate, &r.reserve)
		c.amounts(&r.signs, &r.used, &r.supply, &r.misses)
		c.times(&r.at, &r.resets, &r.raised)
		c.spans(&r.soon, &r.latest)
		c.flags(&r.gentle)
	}
	if v := &m.steer; c.has(*v != steer{}) {
		c.rates(&v.pace, &v.floor, &v.boost, &v.margin)
		c.amounts(&v.total, &v.first, &v.low, &v.replies, &v.full, &v.lastLow, &v.idle)
		c.times(&v.restarted, &v.resume, &v.from)
		c.spans(&v.span)
		c.flags(&v.measured)
	}
	if s := &m.search; c.has(*s != search{}) {
		c.rates(&s.cost, &s.was)
		c.amounts(&s.runs, &s.closed, &s.held, &s.from, &s.to, &s.lost)
		c.times(&s.last, &s.began, &s.resumed, &s.ended, &s.resume)
	}
}

func (m *memory) notes() string {
	c := codec{data: append(make([]byte, 0, 256), format)}
	m.visit(&c)
	return base64.RawStdEncoding.EncodeToString(c.data)
}

func readNotes(notes string) (m memory) {
	data, err := base64.RawStdEncoding.DecodeString(notes)
	if err != nil || len(data) == 0 || data[0] != format {
		return memory{}
	}
	c := codec{data: data[1:], reading: true}
	if m.visit(&c); c.broken || len(c.data) > 0 {
		return memory{}
	}
	return m
}

// A codec writes fields as varints, or reads them back.
type codec struct {
	data    []byte
	reading bool
	broken  bool
	now     engine.Micros // times are stored relative to it, which keeps them short
}

// number writes n and returns it, or returns the next number read.
func (c *codec) number(n int64) int64 {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, n)
		return n
	}
	n, size := binary.Varint(c.data)
	if size <= 0 || n > 1<<56 || n < -1<<56 {
		c.broken = true
		return 0
	}
	c.data = c.data[size:]
	return n
}

func (c *codec) amounts(fields ...*int64) {
	for _, f := range fields {
		*f = c.number(*f)
	}
}

func (c *codec) spans(fields ...*engine.Micros) {
	for _, f := range fields {
		*f = engine.Micros(c.number(int64(*f)))
	}
}

// times stores zero as zero, and any other time as an odd number.
func (c *codec) times(fields ...*engine.Micros) {
	for _, f := range fields {
		var n int64
		if *f != 0 {
			n = int64(*f-c.now)<<1 | 1
		}
		if n = c.number(n); n != 0 {
			*f = c.now + engine.Micros(n>>1)
		}
	}
}

func (c *codec) rates(fields ...*float64) {
	for _, f := range fields {
		*f = float64(math.Float32frombits(uint32(c.number(int64(math.Float32bits(float32(*f)))))))
		c.broken = c.broken || !(*f >= 0 && *f < math.MaxFloat32)
	}
}

func (c *codec) flags(fields ...*bool) {
	for _, f := range fields {
		*f = c.has(*f)
	}
}

func (c *codec) has(b bool) bool {
	if b {
		return c.number(1) != 0
	}
	return c.number(0) != 0
}
