// Package mockmodel is a scripted model server on loopback, for testing executors and whole
// reviews. Its answers come from the test's script and from no model.
//
// A script sees a [Request] and gives a [Reply], neither of which depends on the wire format.
// The formats served, all streaming, are OpenAI's chat completions and Responses, Anthropic's
// Messages, and Gemini's. [Start] takes any request that it can read, and [StartStrict] holds a
// client to the providers' rules.
package mockmodel

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

// Script decides the reply to a request. It is called from many goroutines at once.
type Script func(Request) Reply

// Server is a running mock.
type Server struct {
	// URL has no path. The base URL for an OpenAI client is URL + "/v1".
	URL string

	script   Script
	provider *provider // Nil unless the server is strict.
	mu       sync.Mutex
	requests []Request
}

// format is one provider's wire format.
type format interface {
	// decode fills in the request's Model, Messages and Tools.
	decode(request *Request) error
	// refusal returns the JSON body of an HTTP error.
	refusal(reply Reply) any
	// content streams the reply's text and tool calls.
	content(w io.Writer, request Request, reply Reply)
	// finish streams the finish reason and the usage.
	finish(w io.Writer, request Request, reply Reply)
}

// Start serves the script until the test ends. A nil script is [Agree].
func Start(t testing.TB, script Script) *Server {
	t.Helper()
	return start(t, script, nil)
}

func start(t testing.TB, script Script, strict *provider) *Server {
	if script == nil {
		script = Agree
	}
	s := &Server{script: script, provider: strict}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", s.handler(chat{}))
	mux.Handle("POST /v1/responses", s.handler(responses{}))
	mux.Handle("POST /v1/messages", s.handler(messages{}))
	mux.HandleFunc("POST /v1beta/models/{call}", s.serveGemini)
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections() // Ends the replies that hang.
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Requests returns the requests so far that have this kind and label. An empty one matches any.
func (s *Server) Requests(kind, label string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []Request
	for _, request := range s.requests {
		if (kind == "" || kind == request.Task.Kind) && (label == "" || label == request.Task.Label) {
			found = append(found, request)
		}
	}
	return found
}

func (s *Server) record(r *http.Request, wire format) (Request, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Request{}, err
	}
	request := Request{Header: r.Header, Body: body}
	if err := wire.decode(&request); err != nil {
		return Request{}, err
	}
	if request.Task, err = lastTask(request.Messages); err != nil {
		return Request{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, earlier := range s.requests {
		if earlier.Task.Kind == request.Task.Kind && earlier.Task.Label == request.Task.Label {
			request.Nth++
		}
	}
	s.requests = append(s.requests, request)
	return request, nil
}

func refuse(w http.ResponseWriter, wire format, reply Reply) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(reply.Status)
	_ = json.NewEncoder(w).Encode(wire.refusal(reply))
}

func (s *Server) handler(wire format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request, err := s.record(r, wire)
		if err != nil {
			http.Error(w, "mockmodel: "+err.Error(), http.StatusBadRequest)
			return
		}
		answer, strict := wire, (*turn)(nil)
		if rules, ok := wire.(ruled); ok && s.provider != nil {
			if answer, strict, err = rules.admit(s.provider, request); err != nil {
				status := http.StatusBadRequest
				if _, ok := errors.AsType[unauthorized](err); ok {
					status = http.StatusUnauthorized
				}
				refuse(w, wire, Reply{Status: status, Text: "mockmodel: " + err.Error()})
				return
			}
		}
		reply := s.script(request)
		select {
		case <-time.After(reply.Delay):
		case <-r.Context().Done():
			return
		}
		maps.Copy(w.Header(), reply.Header)
		if reply.Status != 0 && reply.Status != http.StatusOK {
			refuse(w, wire, reply)
			return
		}
		if strict != nil {
			s.provider.cache.charge(strict.quote)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		answer.content(w, request, reply)
		_ = http.NewResponseController(w).Flush()
		switch reply.End {
		case Finished:
			answer.finish(w, request, reply)
		case Cut:
			panic(http.ErrAbortHandler) // How net/http is told to drop a connection.
		case Hang:
			<-r.Context().Done()
		case EOF:
		}
	}
}
