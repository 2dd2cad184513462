package api

import (
	"cmp"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/eventjson"
)

type thresholdRequest struct {
	// A decimal. A number keeps its exact digits too.
	Amount decimal `json:"amount" swaggertype:"string" example:"500.00"`
} // @name ThresholdRequest

// decimal is the text of a string or of a number.
type decimal string

func (d *decimal) UnmarshalJSON(raw []byte) error {
	if jsontext.Value(raw).Kind() == 'n' {
		return nil
	}
	return unmarshalScalar(raw, d, func(text string) (decimal, error) { return decimal(text), nil })
}

// customer returns the customer that the path names, and the rule that the query does.
func (x *exchange) customer() (rule, customer string, err error) {
	rule = x.query.text("rule")
	return rule, x.path.ByName("customer"), x.query.err
}

// @Summary Set the size of transaction that alerts a customer
// @ID putThreshold
// @Tags customers
// @Param customer path string true "The customer's id"
// @Param currency path string true "The currency, as transactions spell it; count for a rule that has none"
// @Param rule query string false "Which rule, if there are several and it is not the default"
// @Param threshold body thresholdRequest true "The least amount that alerts"
// @Success 200 {object} alerts.Threshold
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/customers/{customer}/thresholds/{currency} [put]
func (s *Server) putThreshold(x *exchange) error {
	rule, customer, err := x.customer()
	if err != nil {
		return err
	}
	request, err := decodeBody[thresholdRequest](x)
	if err != nil {
		return err
	}
	if request.Amount == "" {
		return invalidRequest(`the amount is missing; send {"amount": "500.00"}, or DELETE the threshold`)
	}
	threshold, err := s.opts.Alerts.PutThreshold(x.ctx, rule, customer, x.path.ByName("currency"), string(request.Amount))
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, threshold)
}

// @Summary Get a customer's threshold
// @ID getThreshold
// @Tags customers
// @Param customer path string true "The customer's id"
// @Param currency path string true "The currency, as transactions spell it; count for a rule that has none"
// @Param rule query string false "Which rule, if there are several and it is not the default"
// @Success 200 {object} alerts.Threshold
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/customers/{customer}/thresholds/{currency} [get]
func (s *Server) getThreshold(x *exchange) error {
	rule, customer, err := x.customer()
	if err != nil {
		return err
	}
	threshold, err := s.opts.Alerts.Threshold(x.ctx, rule, customer, x.path.ByName("currency"))
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, threshold)
}

// @Summary Remove a customer's threshold
// @ID deleteThreshold
// @Tags customers
// @Param customer path string true "The customer's id"
// @Param currency path string true "The currency, as transactions spell it; count for a rule that has none"
// @Param rule query string false "Which rule, if there are several and it is not the default"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/customers/{customer}/thresholds/{currency} [delete]
func (s *Server) deleteThreshold(x *exchange) error {
	rule, customer, err := x.customer()
	if err != nil {
		return err
	}
	return x.sendNoContent(s.opts.Alerts.DeleteThreshold(x.ctx, rule, customer, x.path.ByName("currency")))
}

// @Summary List a customer's alerts, newest first
// @ID listCustomerAlerts
// @Tags customers
// @Param customer path string true "The customer's id"
// @Param rule query string false "Which rule, if there are several and it is not the default"
// @Param after query string false "The previous page's next"
// @Param max query int false "Most alerts on a page" default(50) minimum(1) maximum(1000)
// @Success 200 {object} alertPage
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/customers/{customer}/alerts [get]
func (s *Server) listCustomerAlerts(x *exchange) error {
	rule, customer, err := x.customer()
	query := alerts.Query{Rule: rule, Customer: customer, Cursor: x.query.text("after"), Limit: x.query.max(alerts.DefaultLimit, alerts.MaxLimit)}
	if err := cmp.Or(err, x.query.err); err != nil {
		return err
	}
	found, err := s.opts.Alerts.Alerts(x.ctx, query)
	if err != nil {
		return err
	}
	var encoder eventjson.Encoder
	x.sendAppended(http.StatusOK, func(dst []byte) []byte {
		dst = appendArray(append(dst, `{"alerts":`...), found.Alerts, func(dst []byte, i int) []byte {
			alert := &found.Alerts[i]
			return encoder.Append(dst, alert.Topic, alert.Partition, &alert.Record, 0)
		})
		if found.Next != "" {
			dst = eventjson.AppendString(append(dst, `,"next":`...), found.Next)
		}
		return append(dst, '}')
	})
	return nil
}

// @Summary Follow a customer's alerts as Server-Sent Events
// @Description The messages are those of a topic's stream.
// @ID streamCustomerAlerts
// @Tags customers
// @Produce text/event-stream
// @Param customer path string true "The customer's id"
// @Param rule query string false "Which rule, if there are several and it is not the default"
// @Param Last-Event-ID header string false "Resume after this id"
// @Param last_event_id query string false "Resume after this id, unless the header is given"
// @Param start query string false "Where to begin without an id: latest, earliest or a time" default(latest)
// @Success 200 {object} storedEvent "The data of each message"
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/customers/{customer}/alerts/stream [get]
func (s *Server) streamCustomerAlerts(x *exchange) error {
	rule, customer, err := x.customer()
	if err != nil {
		return err
	}
	feed, err := s.opts.Alerts.Feed(rule, customer)
	if err != nil {
		return err
	}
	t := newTail(s.opts.Engine, feed.Topic, broker.ReadCommitted, &x.memory)
	defer t.close()
	if err := placeTail(x, t); err != nil {
		return err
	}
	var encoder eventjson.Encoder
	return s.stream(x, t, func(stream *eventStream, item tailItem) error {
		if !feed.Match(item.record) {
			return nil
		}
		return stream.send("", t.cursor, func(dst []byte) []byte { return encoder.Append(dst, feed.Topic, item.partition, item.record, 0) })
	})
}
