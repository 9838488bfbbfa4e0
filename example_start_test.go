package httpquota_test

import (
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/httpquota/httpquota"
)

// Name a host and no numbers. The replicas that share this Redis learn its rate limit together.
func Example() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()

	rule := httpquota.Rule{Name: "api", Match: []string{"api.example.com"}} // no limits
	lim, err := httpquota.New(httpquota.NewRedisStore(rdb), httpquota.Config{Mode: httpquota.Wait, Rules: []httpquota.Rule{rule}})
	if err != nil {
		log.Panic(err)
	}
	defer lim.Close()
	client := lim.Client(nil) // an *http.Client: give it to any SDK

	resp, err := client.Get("https://api.example.com/orders")
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	log.Print(resp.Status)
}
