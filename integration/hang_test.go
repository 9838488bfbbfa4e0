//go:build unix

package integration

import (
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/httpquota/httpquota/internal/redistest"
)

// A primary that hangs keeps its connections open, so nothing tells a client
// to look for the replica that has taken its place.
func TestCallsLeaveAHungClusterPrimary(t *testing.T) {
	t.Parallel()
	const promised = 5 * time.Second
	c, p := startCluster(t), newProvider(t)
	namespace, _ := c.namespaceOn(0)
	primary, standby := c[0], c.addStandby(t, 0)

	// Each client asks the nodes for the slots in an order of its own, and may ask the hung one first.
	replicas := make([]*replica, 6)
	for i := range replicas {
		cfg := oneRule(budget(1_000_000))
		cfg.Namespace = namespace
		replicas[i] = newReplica(t, c.connect(), cfg)
		eventually(t, "a first call", func() bool { return replicas[i].get(t.Context(), p.URL) == nil })
	}
	eventually(t, "the standby to have the counts", func() bool { return standby.Do("dbsize").(int64) > int64(len(replicas)) })
	loads := make([]*load, len(replicas))
	for i, r := range replicas {
		loads[i] = offer(t, p.URL, 1, r)
	}

	for _, node := range []*redistest.Server{c[1], c[2], standby} {
		node.Do("config", "set", "cluster-node-timeout", 2000)
	}
	freeze(t, primary)
	failover := eventually(t, "the standby to take over", func() bool { return standby.Do("role").([]any)[0] == "master" })

	tookOver, before := time.Now(), make([]tally, len(loads))
	for i, l := range loads {
		if before[i] = l.seen(); before[i].unavailable == 0 {
			t.Errorf("replica %d did not notice the hang: %v", i, before[i])
		}
	}
	for i, l := range loads {
		eventually(t, "calls to resume", func() bool { return l.seen().sent > before[i].sent })
	}
	took := time.Since(tookOver).Round(time.Millisecond)
	t.Logf("the failover took %v, and the last replica resumed %v later", failover, took)
	if took > promised {
		t.Errorf("calls resumed %v after the failover, want within %v", took, promised)
	}
}

// addStandby starts a Redis replica of the i'th node, and waits until it could be elected.
func (c cluster) addStandby(t *testing.T, i int) *redistest.Server {
	bus, id := redistest.FreePort(t), c[i].Do("cluster", "myid").(string)
	standby := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus))
	c[i].Do("config", "set", "repl-diskless-sync-delay", 0)
	for _, node := range c {
		node.Do("cluster", "meet", "127.0.0.1", standby.Port, bus)
	}
	knows := func(node *redistest.Server, text string) func() bool {
		return func() bool { return strings.Contains(node.Do("cluster", "nodes").(string), text) }
	}
	for _, node := range c {
		eventually(t, "the standby to meet the cluster", knows(standby, node.Do("cluster", "myid").(string)))
	}
	standby.Do("cluster", "replicate", id)
	for _, node := range c {
		eventually(t, "the cluster to know the standby", knows(node, "slave "+id))
	}
	eventually(t, "the standby to catch up", func() bool { return standby.Do("role").([]any)[3] == "connected" })
	return standby
}

// freeze stops a server's process for good. The test's cleanup can still kill it.
func freeze(t *testing.T, server *redistest.Server) {
	found := regexp.MustCompile(`process_id:(\d+)`).FindStringSubmatch(server.Do("info", "server").(string))
	pid, err := strconv.Atoi(found[1])
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
}
