package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
)

const defaultURL = "http://127.0.0.1:8080"

// AddConnectionFlags gives cmd and its subcommands --url, --token and
// --ca-file. Once they are parsed, the result makes a client from them.
func AddConnectionFlags(cmd *cobra.Command) func() (*client.Client, error) {
	conn := addConnection(cmd)
	return func() (*client.Client, error) { return conn.open(client.Options{}) }
}

// connection says which server a command talks to.
type connection struct {
	url, token, caFile string
}

func addConnection(cmd *cobra.Command) *connection {
	// The variables are not the flags' defaults, or --help would print the token.
	conn, flags := new(connection), cmd.PersistentFlags()
	flags.StringVar(&conn.url, "url", "", "the server's `URL` (WEIR_URL; default "+defaultURL+")")
	flags.StringVar(&conn.token, "token", "", "access `token` (WEIR_TOKEN, which other users cannot see in ps)")
	flags.StringVar(&conn.caFile, "ca-file", "", "PEM `file` of the authorities to trust for https (WEIR_CA_FILE)")
	return conn
}

func (conn *connection) open(opts client.Options) (*client.Client, error) {
	opts.Token = strings.TrimSpace(cmp.Or(conn.token, os.Getenv("WEIR_TOKEN")))
	if path := cmp.Or(conn.caFile, os.Getenv("WEIR_CA_FILE")); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate", path)
		}
		opts.HTTPClient = &http.Client{Transport: &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			TLSClientConfig: &tls.Config{RootCAs: roots},
		}}
	}
	return client.New(cmp.Or(conn.url, os.Getenv("WEIR_URL"), defaultURL), opts)
}
