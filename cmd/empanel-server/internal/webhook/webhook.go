// Package webhook turns a forge's signed webhooks into deliveries. It takes from a payload only a
// repository's name, a number and a commit id, and never an address.
package webhook

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/review"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline/forge"
)

const (
	// Route is where the handler is to be served.
	Route   = "POST /hooks/{forge}"
	maxBody = 5 << 20
	// patience is below the five seconds that Gitea waits, the least of the three.
	patience = 4 * time.Second
)

var (
	commitID = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)
	answered = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "empanel_webhooks_total", Help: "Webhooks, by answer."}, []string{"answer"})
)

// Handler answers webhooks.
type Handler struct {
	Forges  map[string]settings.Forge
	Secrets map[string]string
	// Submit returns false for an id that it was given before.
	Submit func(ctx context.Context, id string, d review.Delivery) (bool, error)
}

// answer is a response. Its text holds nothing from the request.
type answer struct {
	code       int
	name, text string
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a := h.answer(w, r)
	answered.WithLabelValues(a.name).Inc()
	http.Error(w, a.name+": "+a.text, a.code)
}

func (h Handler) answer(w http.ResponseWriter, r *http.Request) answer {
	name := r.PathValue("forge")
	f, known := h.Forges[name]
	if !known {
		return answer{http.StatusNotFound, "unknown", "the server's settings have no forge of this name"}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return answer{http.StatusRequestEntityTooLarge, "large", "the body is over 5 MiB"}
	} else if err != nil {
		return answer{http.StatusBadRequest, "malformed", "the body did not arrive whole"}
	}
	hook, matters, err := f.Kind.ReadWebhook(r.Header, body, h.Secrets[name])
	switch {
	case errors.Is(err, forge.ErrUnsigned):
		return answer{http.StatusUnauthorized, "unsigned", "give the webhook the same secret as the server"}
	case err != nil:
		return answer{http.StatusBadRequest, "malformed",
			"the body is not this event's JSON; set the webhook's content type to application/json"}
	case !matters:
		return answer{http.StatusOK, "ignored", "this event changes no review"}
	}
	d := review.Delivery{Head: hook.Head, Retargeted: hook.Retargeted, Commanded: hook.Commanded, Queued: hook.Queued}
	d.Forge, d.Repo, d.Number = name, hook.Repo, hook.Number
	d.Writer = hook.Writer
	ref := f.Ref(d.Repo, d.Number)
	if hook.Unsettled {
		d.Number, ref.Number = 0, 1
	}
	_, err = forge.New(ref, forge.Options{})
	if err != nil || !commitID.MatchString(d.Head) && (d.Head != "" || !hook.Commanded && !hook.Unsettled) {
		return answer{http.StatusBadRequest, "malformed", "the event names no repository, pull request or commit"}
	}
	if !f.Lists(d.Repo) {
		// Not an error: a hook on an organisation sends all its repositories, and GitLab disables one that fails.
		return answer{http.StatusOK, "unlisted", "the server's settings do not list this repository"}
	}
	// A forge that hangs up does not take its delivery back.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), patience)
	defer cancel()
	// The body names the delivery: a header is not signed, and Gitea gives a redelivery a new id.
	switch fresh, err := h.Submit(ctx, fmt.Sprintf("%.16x", sha256.Sum256(body)), d); {
	case err != nil:
		slog.Error("a delivery was not taken", "pull", d.Pull, "error", err)
		return answer{http.StatusServiceUnavailable, "unavailable", "Temporal did not answer; deliver this again"}
	case !fresh:
		return answer{http.StatusOK, "repeated", "this was delivered before"}
	}
	return answer{http.StatusAccepted, "accepted", "a worker will look at the pull request"}
}
