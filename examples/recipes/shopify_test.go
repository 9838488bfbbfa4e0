package recipes_test

import (
	"fmt"
	"math"
	"net/http"
	"testing"
	"time"
)

const shopifyOrders = "GET a.myshopify.com/admin/api/2026-10/orders.json"

// shopifyREST is one shop, whose bucket another program has filled to a level.
func shopifyREST(level float64) standIn {
	bucket := leakyBucket{size: 40, perSecond: 2}
	bucket.spend(level)
	return func(*http.Request) answer {
		if !bucket.spend(1) {
			return answer{status: 429, header: map[string]any{"Retry-After": "2.0"}, refused: true}
		}
		return answer{header: map[string]any{"X-Shopify-Shop-Api-Call-Limit": fmt.Sprint(math.Ceil(bucket.level), "/40")}}
	}
}

func TestShopifyGetsItsBurstAndItsRate(t *testing.T) {
	simulate(t, func(t *testing.T) {
		d := deploy(t, "shopify.yaml", shopifyREST(0))
		wantBetween(t, "30 requests take", d.run(8, 30, shopifyOrders), 0, time.Second)
		wantBetween(t, "250 more take", d.run(8, 250, shopifyOrders), 118*time.Second, 132*time.Second)
		d.wantRefusals(0, 0)
	})
}

func TestShopifyFollowsWhatOthersHaveSpent(t *testing.T) {
	simulate(t, func(t *testing.T) {
		d := deploy(t, "shopify.yaml", shopifyREST(35))
		d.once(shopifyOrders)
		wantBetween(t, "124 requests take", d.run(8, 124, shopifyOrders), 59*time.Second, 70*time.Second)
		d.wantRefusals(0, 0)
	})
}
