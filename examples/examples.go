// Package examples embeds the example configurations, so that the binary needs no checkout.
package examples

import _ "embed" // for go:embed

// MyBank is mybank.yaml. It reads its database's DSN from MYBANK_POSTGRES.
//
//go:embed mybank.yaml
var MyBank string
