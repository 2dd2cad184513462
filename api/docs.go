package api

import (
	"net/http"

	"github.com/eventweir/weir/openapi"
)

//	@title			Weir
//	@version		1
//	@description	An event gateway: topics, partitions and consumer groups over HTTP.
//	@description	Errors are application/problem+json with a stable code. Durations are written as 30s or 7d.
//	@license.name	Apache-2.0
//	@accept			json
//	@produce		json
//	@security		Bearer

//	@securityDefinitions.apikey	Bearer
//	@in							header
//	@name						Authorization
//	@description				Once authentication is on: the word Bearer, a space and a token.

// docsPolicy lets the page load nothing from, and send nothing to, any other host.
const docsPolicy = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"

func serveSpec(x *exchange) error {
	x.send(http.StatusOK, typeJSON, openapi.Spec)
	return nil
}

func serveDocsPage(x *exchange) error { return sendDocsFile(x, openapi.Page) }

func serveDocsFile(x *exchange) error { return sendDocsFile(x, x.path.ByName("file")) }

func sendDocsFile(x *exchange, name string) error {
	content, mediaType, ok := openapi.File(name)
	if !ok {
		return noRoute(x)
	}
	x.writer.Header().Set("Content-Security-Policy", docsPolicy)
	x.send(http.StatusOK, contentType{mediaType}, content)
	return nil
}
