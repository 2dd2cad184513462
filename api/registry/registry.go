// Package registry serves the REST interface of Confluent's Schema Registry.
//
// As in Confluent's, unknown query parameters and fields are ignored, since
// clients of every age send their own. What would change a schema's meaning is refused.
package registry

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/schemas"
)

// Prefix begins every path.
const Prefix = "/registry"

// ContentType is that of every reply.
const ContentType = "application/vnd.schemaregistry.v1+json"

var errorCodes = map[broker.Code]int{
	schemas.CodeSubjectNotFound:   40401,
	schemas.CodeVersionNotFound:   40402,
	schemas.CodeSchemaNotFound:    40403,
	schemas.CodeSubjectDeleted:    40404,
	schemas.CodeSubjectNotDeleted: 40405,
	schemas.CodeVersionDeleted:    40406,
	schemas.CodeVersionNotDeleted: 40407,
	schemas.CodeIncompatible:      40901,
	schemas.CodeInvalidSchema:     42201,
	schemas.CodeInvalidLevel:      42203,
	schemas.CodeInvalidMode:       42204,
	schemas.CodeNotPermitted:      42205,
	schemas.CodeReferenced:        42206,
	schemas.CodeInvalidSubject:    42208,
	schemas.CodeSchemaTooLarge:    42209,
}

const (
	codeNoLevel        = 40408
	codeNoMode         = 40409
	codeInvalidVersion = 42202
)

// Routes returns the operations on a registry.
func Routes(registry *schemas.Registry) (routes []confluent.Route) {
	const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete
	const version = "/subjects/:subject/versions/:version"
	add := func(method, path string, handle func(*request) error) *confluent.Route {
		routes = append(routes, confluent.Route{Method: method, Path: Prefix + path, Handle: func(c confluent.Call) error {
			return confluent.Translate(handle(&request{Call: c, registry: registry}), errorCodes)
		}})
		return &routes[len(routes)-1]
	}
	administer := func(method, path string, handle func(*request) error) {
		route := add(method, path, handle)
		route.Access, route.Registers = confluent.Admin, true
	}
	add(get, "", constant(struct{}{}))
	add(get, "/", constant(struct{}{}))
	add(get, "/contexts", constant([]string{"."}))
	add(get, "/schemas/types", constant([]schemas.Type{schemas.JSON, schemas.Avro}))
	add(get, "/schemas", (*request).listSchemas)
	add(get, "/schemas/ids/:id", (*request).getSchema)
	add(get, "/schemas/ids/:id/schema", (*request).getSchemaText)
	add(get, "/schemas/ids/:id/subjects", (*request).listSubjectsOfSchema)
	add(get, "/schemas/ids/:id/versions", (*request).listVersionsOfSchema)

	add(get, "/subjects", (*request).listSubjects)
	add(post, "/subjects/:subject", (*request).lookup)
	add(get, "/subjects/:subject/versions", (*request).listVersions)
	add(post, "/subjects/:subject/versions", (*request).register).Registers = true
	add(get, version, (*request).getVersion)
	add(get, version+"/schema", (*request).getVersionText)
	add(get, version+"/referencedby", (*request).listReferrers)
	administer(del, "/subjects/:subject", (*request).deleteSubject)
	administer(del, version, (*request).deleteVersion)

	add(post, "/compatibility/subjects/:subject/versions", (*request).checkCompatibility)
	add(post, "/compatibility"+version, (*request).checkCompatibility)

	for _, scope := range []string{"", "/", "/:subject"} {
		add(get, "/config"+scope, (*request).getConfig)
		administer(put, "/config"+scope, (*request).putConfig)
		administer(del, "/config"+scope, (*request).deleteConfig)
		add(get, "/mode"+scope, (*request).getMode)
		administer(put, "/mode"+scope, (*request).putMode)
		administer(del, "/mode"+scope, (*request).deleteMode)
	}
	return routes
}

type request struct {
	confluent.Call
	registry *schemas.Registry
}

func send[Reply any](r *request, reply Reply) error { return confluent.Send(r, ContentType, reply) }

func constant[Reply any](reply Reply) func(*request) error {
	return func(r *request) error { return send(r, reply) }
}

func decode[Body any](r *request) (body Body, err error) {
	text, err := r.ReadJSON()
	if err != nil {
		return body, err
	}
	return body, confluent.Describe(text, json.Unmarshal(text, &body))
}

func (r *request) query(name string) string { return r.Request().URL.Query().Get(name) }

func (r *request) flag(name string) bool { return strings.EqualFold(r.query(name), "true") }

// withDeleted reports whether soft-deleted versions are asked for.
func (r *request) withDeleted() bool { return r.flag("deleted") || r.flag("deletedOnly") }

// page returns what "offset" and "limit" select of a list.
func page[Item any](r *request, items []Item) []Item {
	if offset, _ := strconv.Atoi(r.query("offset")); offset > 0 {
		items = items[min(offset, len(items)):]
	}
	if limit, _ := strconv.Atoi(r.query("limit")); limit > 0 {
		items = items[:min(limit, len(items))]
	}
	return items
}

// subject returns the path's, without the name of the default context.
func (r *request) subject() string { return strings.TrimPrefix(r.Param("subject"), ":.:") }

func (r *request) versionNumber() (int32, error) {
	text := r.Param("version")
	if strings.EqualFold(text, "latest") || text == "-1" {
		return schemas.Latest, nil
	}
	number, err := strconv.ParseUint(text, 10, 31)
	if err != nil || number == 0 {
		return 0, confluent.Errorf(codeInvalidVersion, `%.32q is not a version; use a number from 1 up, or "latest"`, text)
	}
	return int32(number), nil
}

// visibility returns a test of whether the caller may see a subject: one that
// is named after a topic in its scopes, or that such a topic is bound to.
func (r *request) visibility(c *schemas.Catalog) (func(subject string) bool, error) {
	caller := r.Caller()
	if caller.Admin {
		return func(string) bool { return true }, nil
	}
	bound, err := r.registry.BoundTopics(r.Context(), c)
	return func(subject string) bool {
		return caller.MaySee(subject) || caller.MaySee(confluent.TopicOf(subject)) || slices.ContainsFunc(bound[subject], caller.MaySee)
	}, err
}

// catalog returns the current one, if the caller may see the path's subject.
func (r *request) catalog() (*schemas.Catalog, error) {
	c, err := r.registry.Current(r.Context())
	if err != nil {
		return nil, err
	}
	return c, r.maySee(c)
}

func (r *request) maySee(c *schemas.Catalog) error {
	visible, err := r.visibility(c)
	if subject := r.subject(); err == nil && subject != "" && !visible(subject) {
		return confluent.Errorf(confluent.CodeForbidden, `subject %.256q belongs to no topic in this token's "publish" or "consume"`, subject)
	}
	return err
}
