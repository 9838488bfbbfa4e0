package recipes_test

import (
	"net/http"
	"testing"
	"time"
)

func TestNominatimGetsOneRequestASecond(t *testing.T) {
	simulate(t, func(t *testing.T) {
		bucket := leakyBucket{size: 1, perSecond: 1}
		d := deploy(t, "nominatim.yaml", func(*http.Request) answer {
			if !bucket.spend(1) {
				return answer{status: 429, refused: true}
			}
			return answer{}
		})
		wantBetween(t, "61 requests take", d.run(8, 61, "GET nominatim.openstreetmap.org/search?q=#"), 60*time.Second, 64*time.Second)
		d.wantRefusals(0, 0)
	})
}
