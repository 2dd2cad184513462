package client_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/testweir"
)

// connect starts a private server. A program calls client.New with its server's URL.
func connect() (c *client.Client, stop func()) {
	dir := must(os.MkdirTemp("", "weir-example-"))
	server := must(testweir.Launch(testweir.Command(testweir.Binary(new(testing.T)), dir)))
	return must(client.New("http://"+server.Addr, client.Options{})), func() { server.Kill(); os.RemoveAll(dir) }
}

func ExampleProducer() {
	c, stop := connect()
	defer stop()
	ctx := context.Background()

	producer := c.NewProducer("orders", client.ProducerOptions{})
	for _, id := range []string{"order-1", "order-2", "order-1"} {
		event := client.Event{ID: id, Key: []byte("alice"), Value: []byte(`{"total":10.50}`)}
		if err := producer.Send(ctx, event, func(r client.Result, err error) { fmt.Println(r.ID, r.Offset, r.Duplicate, err) }); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println(producer.Close(ctx))
	// Output:
	// order-1 0 false <nil>
	// order-2 1 false <nil>
	// order-1 0 true <nil>
	// <nil>
}

// Each order becomes an invoice exactly once, since Commit publishes and acknowledges in one step.
func ExampleClient_Consume() {
	c, stop := connect()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	must(c.Publish(ctx, "orders", []client.Event{{Value: []byte(`{"total":10.50}`)}}))

	opts := client.ConsumeOptions{PollOptions: client.PollOptions{Topics: []string{"orders"}}}
	err := c.Consume(ctx, "billing", opts, func(ctx context.Context, batch *client.Batch) error {
		defer cancel() // one batch is enough here
		var invoices []client.Output
		for _, order := range batch.Records {
			fmt.Println(string(order.Value))
			invoices = append(invoices, client.Output{Topic: "invoices", Event: client.Event{Key: order.Key, Value: order.Value}})
		}
		_, err := c.Commit(ctx, batch, invoices)
		return err
	})
	fmt.Println(err)
	// Output:
	// {"total":10.50}
	// <nil>
}
