package redisstore

import (
	"context"
	"encoding/hex"
	"net/url"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/httpquota/httpquota/internal/engine"
)

// A keyspace is the prefix of a namespace's keys. Its hash tag keeps them in
// one Cluster slot, and v1 is the version of the stored format.
type keyspace string

func newKeyspace(namespace string) keyspace { return keyspace("{" + namespace + "}:v1:") }

// reply cannot collide with a rule's keys, where '@' is escaped.
func (k keyspace) reply(lane string) string { return string(k) + "@" + lane }

func (k keyspace) rule(name string) string { return string(k) + url.QueryEscape(name) + ":" }

func bucketKey(rulePrefix string, id engine.ID) string {
	return string(hex.AppendEncode(append(make([]byte, 0, 128), rulePrefix...), id[:]))
}

var globSyntax = regexp.MustCompile(`[][*?\\]`)

func (c *conn) Buckets(ctx context.Context, rule string) ([]engine.ID, error) {
	prefix := c.keys.rule(rule)
	node := c.client
	if cluster, ok := node.(*redis.ClusterClient); ok {
		var err error
		if node, err = cluster.MasterForKey(ctx, prefix); err != nil {
			return nil, err
		}
	}
	var ids []engine.ID
	keys := node.Scan(ctx, 0, globSyntax.ReplaceAllString(prefix, `\$0`)+"*", 1000).Iterator()
	for key := range keys.Vals(ctx) {
		if id, err := hex.DecodeString(strings.TrimPrefix(key, prefix)); err == nil && len(id) == len(engine.ID{}) {
			ids = append(ids, engine.ID(id))
		}
	}
	return ids, keys.Err()
}
