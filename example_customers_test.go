package httpquota_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/httpquota/httpquota"
)

// exampleBurst prints how many of a customer's 1,000 calls are admitted at once.
func exampleBurst(ctx context.Context, lim *httpquota.Limiter, customer string) {
	ctx = httpquota.WithLabel(ctx, "customer", customer)
	admitted := 0
	for range 1000 {
		if permit, err := lim.Acquire(ctx, "orders"); err == nil {
			permit.Release()
			admitted++
		}
	}
	fmt.Println(customer, admitted)
}

func ExampleOverride() {
	lim := exampleLimiter(httpquota.Rule{
		Name:   "orders",
		Per:    []httpquota.Key{httpquota.ByLabel("customer").Visible()},
		Limits: []httpquota.Limit{httpquota.SlidingWindow(40, time.Minute)},
		Overrides: []httpquota.Override{
			{Values: []string{"acme"}, Limits: []httpquota.Limit{httpquota.SlidingWindow(400, time.Minute)}},
			{Values: []string{"trial-*"}, Limits: []httpquota.Limit{httpquota.SlidingWindow(5, time.Minute)}},
		},
	})
	defer lim.Close()

	for _, customer := range []string{"acme", "trial-17", "globex"} {
		exampleBurst(context.Background(), lim, customer)
	}
	// Output:
	// acme 400
	// trial-17 5
	// globex 40
}

func ExampleWithLimits() {
	lim := exampleLimiter(httpquota.Rule{
		Name:   "orders",
		Per:    []httpquota.Key{httpquota.ByLabel("customer").Visible()},
		Limits: []httpquota.Limit{httpquota.SlidingWindow(40, time.Minute)},
	})
	defer lim.Close()
	ctx := context.Background()
	customer := struct {
		Name             string
		PerMinute, Seats int
	}{"acme", 250, 3} // from your database

	ctx = httpquota.WithLabel(ctx, "customer", customer.Name)
	ctx = httpquota.WithLimits(ctx, "orders", httpquota.SlidingWindow(customer.PerMinute, time.Minute))
	ctx = httpquota.WithWeight(ctx, customer.Seats)
	exampleBurst(ctx, lim, customer.Name)

	status, err := lim.Status(ctx, "orders")
	if err != nil {
		log.Panic(err)
	}
	for _, bucket := range status.Buckets {
		fmt.Println(bucket.Values["label:customer"], "has", bucket.Limits[0].Remaining, "left of", bucket.Limits[0].Limit)
	}
	// Output:
	// acme 250
	// acme has 0 left of 250 in any 1m
}
