package search

import (
	"net/url"
	"strings"
	"unicode"

	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	modeValues, modeChanges = "values", "changes"
	maxIndexBytes           = 255
)

// Definition is a search sink's settings.
type Definition struct {
	sink.Input
	// Where Elasticsearch or OpenSearch listens.
	URL string `json:"url" example:"https://search.example.com:9200"`
	// An index or an alias.
	Index string `json:"index" example:"orders"`
	// Whether a document is an event's value, the default, or the row in a change event.
	Mode     string `json:"mode,omitempty" enums:"values,changes"`
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	// An Elasticsearch API key in its encoded form, in place of a user and password.
	APIKey string         `json:"api_key,omitempty"`
	TLS    *connector.TLS `json:"tls,omitzero" validate:"optional"`
}

// Progress says what a search sink did not store.
type Progress struct {
	sink.Counts
	// How many writes since it started found a later version in the index.
	Stale int64 `json:"stale"`
}

// Redacted returns a copy that is fit to show.
func (d Definition) Redacted() Definition {
	d.Password, d.APIKey, d.TLS = connector.Hide(d.Password), connector.Hide(d.APIKey), d.TLS.Redacted()
	return d
}

// Validate finds the mistakes that need no I/O. It does not quote the URL, which may hold a secret.
func (d Definition) Validate() error {
	if err := d.Input.Validate(); err != nil {
		return err
	}
	switch u, err := url.Parse(d.URL); {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return supervise.Invalid("url", "write a URL such as https://search.example.com:9200")
	case strings.ContainsAny(d.URL, "@?#"):
		return supervise.Invalid("url", `it must have no user, password, query or fragment; a login goes in "user" and "password"`)
	case d.TLS != nil && u.Scheme != "https":
		return supervise.Invalid("tls", "the URL is not https, so this would protect nothing")
	case !isIndexName(d.Index):
		return supervise.Invalid("index", `give a name of up to %d bytes in lower case, with no space and none of \/*?"<>|,#: that does not begin with -, _ or +`, maxIndexBytes)
	case d.Mode != "" && d.Mode != modeValues && d.Mode != modeChanges:
		return supervise.Invalid("mode", "it is %.40q; use values or changes", d.Mode)
	case d.APIKey != "" && d.User != "":
		return supervise.Invalid("api_key", `give it or "user", not both`)
	case strings.ContainsFunc(d.APIKey, isBlank):
		return supervise.Invalid("api_key", `it holds a space or a line break; give the encoded key alone, without "ApiKey"`)
	case (d.User == "") != (d.Password == ""):
		return supervise.Invalid("user", `give both "user" and "password"`)
	}
	_, err := d.TLS.Config("tls")
	return err
}

func isBlank(c rune) bool { return unicode.IsControl(c) || unicode.IsSpace(c) }

func isIndexName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxIndexBytes && name == strings.ToLower(name) &&
		!strings.ContainsAny(name, `\/*?"<>|,#:`) && !strings.ContainsAny(name[:1], "-_+") && !strings.ContainsFunc(name, isBlank)
}
