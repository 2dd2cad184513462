package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/units"
)

func tokensCommand() *cobra.Command {
	f := newFamily("token", "Manage access tokens", namesOf((*client.Client).Tokens, func(t client.Token) string { return t.ID }))
	f.add("list", "List the tokens", func(ctx context.Context, _ []string) error {
		tokens, err := f.client.Tokens(ctx)
		if err != nil {
			return err
		}
		return f.show(tokens, func(t table) { drawTokens(t, tokens...) })
	})
	f.add("describe ID", "Show what a token may do", func(ctx context.Context, args []string) error {
		token, err := f.client.Token(ctx, args[0])
		if err != nil {
			return err
		}
		return f.show(token, func(t table) { drawTokens(t, token) })
	})

	var settings client.TokenSettings
	flags := f.add("create NAME", "Make a token and print its secret, which cannot be had again", func(ctx context.Context, args []string) error {
		settings.Name = args[0]
		token, secret, err := f.client.CreateToken(ctx, settings)
		if err != nil {
			return err
		}
		notef(f.log, "Created %q, with the id %s. Its secret is shown only this once.", token.Name, token.ID)
		return f.show(struct {
			client.Token
			Secret string `json:"token"`
		}{token, secret}, func(t table) { t.row(secret) })
	}).Flags()
	flags.StringSliceVar(&settings.Publish, "publish", nil, "`topics` it may publish to, such as 'orders*'")
	flags.StringSliceVar(&settings.Consume, "consume", nil, "`topics` it may read")
	flags.StringSliceVar(&settings.Groups, "groups", nil, "`groups` it may consume in")
	flags.StringVar(&settings.Customer, "customer", "", "`id` of the customer whose thresholds and alerts it reaches")
	flags.BoolVar(&settings.Admin, "admin", false, "let it do everything")
	flags.BoolVar(&settings.Monitor, "monitor", false, "let it read the metrics")
	flags.Int64Var(&settings.Quota.RequestsPerSecond, "requests-per-second", 0, "its quota of requests")
	flags.Func("bytes-per-second", "its quota of bytes, a `size`", func(text string) (err error) {
		settings.Quota.BytesPerSecond, err = units.ParseBytes(text)
		return err
	})
	flags.Func("expires", "a `time`, or a duration from now such as 30d (default never)", func(text string) (err error) {
		settings.Expires, err = parseTime(text, 1)
		return err
	})

	f.addDelete("Revoke a token at once, by its id", (*client.Client).DeleteToken).Aliases = []string{"revoke"}
	return f.cmd
}

func drawTokens(t table, tokens ...client.Token) {
	t.row("ID", "NAME", "PUBLISH", "CONSUME", "GROUPS", "ALSO", "EXPIRES")
	for _, token := range tokens {
		var also []string
		if token.Admin {
			also = append(also, "admin")
		}
		if token.Monitor {
			also = append(also, "monitor")
		}
		if token.Customer != "" {
			also = append(also, "customer "+token.Customer)
		}
		t.row(token.ID, token.Name, token.Publish, token.Consume, token.Groups, also, token.Expires)
	}
}
