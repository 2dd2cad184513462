// Package openapi holds the description of Weir's HTTP API, which swag generates
// from the comments on the handlers in package api, and a page that displays it.
//
// swag's own dependencies are in swag.mod, to keep them out of the product's.
package openapi

import (
	"embed"
	"io/fs"

	swaggerui "github.com/swaggo/files/v2"
)

//go:generate go tool -modfile=swag.mod swag init --quiet --dir ../api,../cdc,../alerts,../connect,../internal/site --generalInfo docs.go --overridesFile swag.overrides --requiredByDefault --outputTypes json --output .

// Spec is the description, in OpenAPI 2.0. It must not be modified.
//
//go:embed swagger.json
var Spec []byte

// Page is the file that displays Spec. It expects Spec at /openapi.json and the
// other files under /docs/, and needs nothing from the network.
const Page = "index.html"

//go:embed index.html start.js
var page embed.FS

// The files are embedded, so they take no memory until they are asked for.
var files = map[string]struct {
	source    fs.FS
	mediaType string
}{
	Page:                   {page, "text/html; charset=utf-8"},
	"start.js":             {page, "text/javascript; charset=utf-8"},
	"swagger-ui-bundle.js": {swaggerui.FS, "text/javascript; charset=utf-8"},
	"swagger-ui.css":       {swaggerui.FS, "text/css; charset=utf-8"},
}

// File returns Page or one of the files that it loads.
func File(name string) (content []byte, mediaType string, ok bool) {
	file, ok := files[name]
	if !ok {
		return nil, "", false
	}
	content, err := fs.ReadFile(file.source, name)
	return content, file.mediaType, err == nil
}
