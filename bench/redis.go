package main

import (
	"context"
	"fmt"
	"math"
	"net"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// A server is the redis-server under test.
type server struct {
	addr  string
	admin *redis.Client
	cmd   *exec.Cmd
}

func startRedis(ctx context.Context) (*server, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	free.Close()
	s := &server{addr: free.Addr().String()}
	s.cmd = exec.CommandContext(ctx, "redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(free.Addr().(*net.TCPAddr).Port),
		"--save", "", "--latency-tracking-info-percentiles", "50", "99", "100")
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	s.admin = redis.NewClient(&redis.Options{Addr: s.addr, DialerRetries: 100})
	if err := s.admin.Ping(ctx).Err(); err != nil {
		s.stop()
		return nil, fmt.Errorf("redis-server 7 or later did not start: %w", err)
	}
	return s, nil
}

func (s *server) stop() {
	s.admin.Close()
	_ = s.cmd.Process.Kill() // an interrupt may have ended it already
	_ = s.cmd.Wait()
}

// client returns a client with default options, whose round trips take longer by distance.
func (s *server) client(distance time.Duration) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.addr})
	if distance > 0 {
		client.AddHook(delay(distance))
	}
	return client
}

// info returns what follows the first match of name, a regular expression, in a section of INFO.
func (s *server) info(ctx context.Context, section, name string) string {
	found := regexp.MustCompile(name + `[:=]([\d.]+)`).FindStringSubmatch(s.admin.Info(ctx, section).Val())
	if found == nil {
		return "unknown"
	}
	return found[1]
}

// number is info as a number, or NaN.
func (s *server) number(ctx context.Context, section, name string) float64 {
	n, err := strconv.ParseFloat(s.info(ctx, section, name), 64)
	if err != nil {
		return math.NaN()
	}
	return n
}

func (s *server) cpu(ctx context.Context) time.Duration {
	return time.Duration((s.number(ctx, "cpu", "used_cpu_sys") + s.number(ctx, "cpu", "used_cpu_user")) * float64(time.Second))
}
