// Command bench measures httpquota beside its peers, on a redis-server that it
// starts. It prints the tables of docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// A suite is one run of the command.
type suite struct {
	rounds  int
	round   time.Duration // how long one contender runs in one round
	traffic time.Duration // how long the provider comparison runs
	buckets []int         // the sizes at which memory is measured
	only    string
	rows    *regexp.Regexp // picks rows of the speed and scale parts by name; nil is all

	// The scale part measures each load for loaded, after warmUp. If replicas or
	// hosts is not zero, it replaces the size of the loads that have many of them.
	warmUp, loaded  time.Duration
	replicas, hosts int

	redis *server
	out   io.Writer
}

func main() {
	s := &suite{out: os.Stdout, traffic: 10 * time.Second, buckets: []int{10_000, 100_000}}
	flag.IntVar(&s.rounds, "rounds", 9, "rounds to take the median of")
	flag.DurationVar(&s.round, "time", 500*time.Millisecond, "length of one contender's round")
	flag.StringVar(&s.only, "only", "", "run one part: speed, scale, local, script, memory or providers")
	flag.Func("rows", "speed, scale: run only the rows whose names match this `regexp`", func(text string) (err error) {
		s.rows, err = regexp.Compile(text)
		return err
	})
	flag.DurationVar(&s.warmUp, "warmup", 3*time.Second, "scale: how long a load runs before its share is measured")
	// Calls go in bursts, a second and its margin apart. Ten whole periods hold ten bursts, wherever they begin.
	flag.DurationVar(&s.loaded, "load", 10500*time.Millisecond, "scale: how long a load is measured")
	flag.IntVar(&s.replicas, "replicas", 0, "scale: this many replicas in the fleet rows, in place of 500 and 300")
	flag.IntVar(&s.hosts, "hosts", 0, "scale: this many buckets in the crawl rows, in place of 5,000 and 50,000")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()

	log.SetFlags(0)
	logging.Disable() // go-redis would log each connection that is closed while in use
	if err := profiled(*profile, s.run); err != nil {
		log.Fatal("bench: ", err)
	}
}

func profiled(path string, run func() error) error {
	if path != "" {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return run()
}

func (s *suite) run() (err error) {
	type part struct {
		name string
		run  func(context.Context) error
	}
	parts := []part{
		{"speed", s.speed}, {"scale", s.scale}, {"local", s.local}, {"script", s.script}, {"memory", s.memory}, {"providers", s.providers},
	}
	parts = slices.DeleteFunc(parts, func(p part) bool { return s.only != "" && s.only != p.name })
	if len(parts) == 0 || s.rounds < 1 || s.round <= 0 {
		return fmt.Errorf("-only %q -rounds %d -time %v measures nothing: see -help", s.only, s.rounds, s.round)
	}
	if s.rows != nil && s.only != "speed" && s.only != "scale" {
		return errors.New("-rows needs -only speed or -only scale")
	}

	untilInterrupt, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if s.redis, err = startRedis(untilInterrupt); err != nil { // the run fails once Redis has gone
		return err
	}
	defer s.redis.stop()

	ctx := context.Background()
	fmt.Fprintf(s.out, "%s, %d CPUs, Redis %s; medians of %d rounds of %v\n",
		runtime.Version(), runtime.NumCPU(), s.redis.info(ctx, "server", "redis_version"), s.rounds, s.round)
	for _, p := range parts {
		if err := p.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}

// pick returns the rows that -rows asks for.
func pick[Row fmt.Stringer](rows []Row, pattern *regexp.Regexp) ([]Row, error) {
	picked := slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return pattern != nil && !pattern.MatchString(r.String()) })
	if len(picked) == 0 {
		return nil, fmt.Errorf("-rows %q matches none of %q", pattern, rows)
	}
	return picked, nil
}

// table prints rows as Markdown, under a header whose cells are separated by " | ".
func (s *suite) table(header string, rows []string) {
	fmt.Fprintf(s.out, "\n| %s |\n|%s\n", header, strings.Repeat("---|", strings.Count(header, " | ")+1))
	for _, row := range rows {
		fmt.Fprintf(s.out, "| %s |\n", row)
	}
}

// quantile sorts values, and returns the one below which that share of them lie.
func quantile[T ~int64 | ~float64](values []T, share float64) T {
	slices.Sort(values)
	return values[int(float64(len(values))*share)]
}

func medianOf[S any, T ~int64 | ~float64](samples []S, field func(S) T) T {
	var values []T
	for _, sample := range samples {
		values = append(values, field(sample))
	}
	return quantile(values, 0.5)
}
