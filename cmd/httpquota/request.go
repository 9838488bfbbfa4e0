package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/httpquota/httpquota"
)

// maxData keeps an endless file from filling the memory. It is more than a Limiter reads of a body.
const maxData = 256 << 20

var hasScheme = regexp.MustCompile(`^\w+://`)

// requestFlags describe the request that explain is about.
type requestFlags struct{ headers, labels, data []string }

// request quotes no argument in its errors, since any may hold a secret.
func (f requestFlags) request(ctx context.Context, method, url string, stdin io.Reader) (*http.Request, error) {
	for _, label := range f.labels {
		name, value, ok := strings.Cut(label, "=")
		if !ok || name == "" {
			return nil, errors.New("--label needs NAME=VALUE")
		}
		ctx = httpquota.WithLabel(ctx, name, value)
	}
	if !hasScheme.MatchString(url) {
		url = "https://" + url
	}
	body, err := f.body(stdin)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, strings.ToUpper(method), url, bytes.NewReader(body))
	if err != nil || req.URL.Host == "" {
		return nil, errors.New("METHOD or URL is not valid: write them as in GET https://api.example.com/path")
	}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return nil, errors.New("--header needs 'NAME: VALUE'")
		}
		req.Header.Add(name, strings.TrimSpace(value))
	}
	if len(body) > 0 && req.Header.Get("Content-Type") == "" {
		req.Header.Set("Content-Type", contentType(body))
	}
	return req, nil
}

// body joins the values of --data with &, as curl does.
func (f requestFlags) body(stdin io.Reader) ([]byte, error) {
	parts := make([][]byte, len(f.data))
	for i, data := range f.data {
		parts[i] = []byte(data)
		if path, ok := strings.CutPrefix(data, "@"); ok {
			var err error
			if parts[i], err = readData(path, stdin); err != nil {
				return nil, fmt.Errorf("--data: %w", err)
			}
		}
	}
	return bytes.Join(parts, []byte("&")), nil
}

// readData drops the last line break, which would become part of a form's last value.
func readData(path string, stdin io.Reader) ([]byte, error) {
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, maxData+1))
	if len(data) > maxData {
		return nil, fmt.Errorf("the body is larger than the limit of %d MiB", maxData>>20)
	}
	return bytes.TrimRight(data, "\r\n"), err
}

// contentType is the type that an SDK would send with the body.
func contentType(body []byte) string {
	if text := bytes.TrimSpace(body); bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")) {
		return "application/json"
	}
	return "application/x-www-form-urlencoded"
}
