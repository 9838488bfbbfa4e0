// Package quotafile reads an [httpquota.Config] from a YAML or JSON file, and
// keeps a running Limiter in step with it.
//
//	mode: wait
//	rules:
//	  - name: search
//	    match: [GET api.github.com/search/]
//	    per: [header:Authorization]
//	    limits:
//	      - sliding: 30/1m
//	      - concurrency: 5
//
// The keys are listed in docs/rules-file.md, and for editors in schema.json.
//
// The package embeds the time zone database, so that a file which loads on one
// machine also loads in a container that has none.
package quotafile

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/httpquota/httpquota"
)

// Load reads a rules file, and returns a Config that [httpquota.New] accepts.
// The error lists the file's mistakes, each as "path:line: cause".
//
// A file may have 64 MiB and 3,000,000 keys and values, with its aliases expanded.
func Load(path string) (httpquota.Config, error) {
	data, err := read(path)
	if err != nil {
		return httpquota.Config{}, err
	}
	return Parse(path, data)
}

// read returns the file's content, or enough of it for Parse to see that it is too large.
func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxBytes+1))
}

// Parse is like [Load], for rules that a program embeds or fetches. Its errors
// have name in place of a path. It neither changes data nor keeps it.
func Parse(name string, data []byte) (httpquota.Config, error) {
	if len(data) > maxBytes {
		return httpquota.Config{}, fmt.Errorf("%s: the file is larger than the limit of %d MiB", name, maxBytes>>20)
	}
	d := newDecoder(name)
	var cfg httpquota.Config
	// Each stage needs the last to be sound, or one mistake would be told twice.
	if root := d.document(data); len(d.errs) == 0 {
		cfg = d.config(field{"the file", root.Line, root})
	}
	if len(d.errs) == 0 {
		d.validate(cfg)
	}
	if err := errors.Join(d.errs...); err != nil {
		return httpquota.Config{}, err
	}
	return cfg, nil
}
