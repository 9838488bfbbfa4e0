package body

import (
	"bytes"
	"slices"
)

// lastEvents are the types of the events that end LLM providers' streams, as
// the data [DONE] also does. Clients may stop reading there, before the end of
// the body, and the stream is whole all the same.
var lastEvents = []string{"message_stop", "response.completed", "response.incomplete"}

// events splits a stream of server-sent events, in whatever pieces it arrives.
type events struct {
	found func(Content) // gets each event whose data is JSON

	buf      []byte // the data of the event so far, and then the unfinished line
	line     int    // where in buf that line starts
	midLine  bool   // the line is not empty, though buf may have had no room for it
	afterCR  bool   // so a line feed that comes next belongs to the last line
	skipping bool   // this event is too large
	last     bool   // this event is one of lastEvents

	ended   bool // a last event has passed
	skipped bool // some event was too large
}

func (e *events) write(p []byte) {
	for len(p) > 0 {
		if e.afterCR && p[0] == '\n' {
			p = p[1:]
		}
		end := bytes.IndexAny(p, "\r\n")
		if e.afterCR = end >= 0 && p[end] == '\r'; end < 0 {
			e.extendLine(p)
			return
		}
		e.extendLine(p[:end])
		e.endLine()
		p = p[end+1:]
	}
}

func (e *events) extendLine(p []byte) {
	e.midLine = e.midLine || len(p) > 0
	if len(e.buf)+len(p) > MaxSize {
		e.buf, e.line, e.skipping, e.skipped = nil, 0, true, true
	}
	if !e.skipping {
		e.buf = append(e.buf, p...)
	}
}

func (e *events) endLine() {
	if !e.midLine {
		e.endEvent()
		return
	}
	name, value, _ := bytes.Cut(e.buf[e.line:], []byte(":"))
	e.buf = e.buf[:e.line]
	switch string(bytes.TrimPrefix(name, []byte("\uFEFF"))) {
	case "data":
		e.buf = append(append(e.buf, bytes.TrimPrefix(value, []byte(" "))...), '\n')
	case "event":
		e.last = slices.Contains(lastEvents, string(bytes.TrimSpace(value)))
	}
	e.line, e.midLine = len(e.buf), false
}

// endEvent reports whether the event's data, if it had any, was understood.
func (e *events) endEvent() (understood bool) {
	data := bytes.TrimSuffix(e.buf, []byte("\n"))
	content, err := parse(jsonFormat, data)
	if err == nil {
		e.found(content)
	}
	done := string(data) == "[DONE]"
	e.ended = e.ended || done || e.last && err == nil
	e.buf, e.line, e.skipping, e.last = e.buf[:0], 0, false, false
	return len(data) == 0 || done || err == nil
}

// finish counts an event that lacks its blank line, which some servers leave
// out at the end. If that event's data is incomplete, the stream was cut.
func (e *events) finish(atEOF bool) (whole bool, err error) {
	if e.midLine {
		e.endLine()
	}
	understood := e.endEvent()
	if e.skipped {
		return false, ErrTooLarge
	}
	return e.ended || atEOF && understood, nil
}
