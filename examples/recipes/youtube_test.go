package recipes_test

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

const (
	youtubeList   = "GET www.googleapis.com/youtube/v3/videos"
	youtubeUpload = "POST www.googleapis.com/upload/youtube/v3/videos?uploadType=resumable"
	youtubeChunk  = youtubeUpload + "&upload_id=x"
)

// youtube counts a day's units, of which another program has spent some, and its uploads apart.
func youtube(spent int) standIn {
	units, uploads := counter{size: 10000, length: 24 * time.Hour}, counter{size: 100, length: 24 * time.Hour}
	units.spend(spent)
	return func(req *http.Request) answer {
		quota, cost := &units, 1
		switch path := req.URL.Path; {
		case req.URL.Query().Has("upload_id"):
			return answer{}
		case req.URL.Query().Has("private"):
			return answer{status: 403, body: `{"error":{"errors":[{"reason":"forbidden"}]}}`}
		case path == "/upload/youtube/v3/videos":
			quota = &uploads
		case strings.HasPrefix(path, "/youtube/v3/captions/"):
			cost = 200
		}
		if !quota.spend(cost) {
			return answer{status: 403, body: `{"error":{"errors":[{"reason":"quotaExceeded"}]}}`, refused: true}
		}
		return answer{}
	}
}

// wantHeldUntilPacificMidnight relies on a simulation starting on a winter's day, before 08:00 UTC.
func (d *deployment) wantHeldUntilPacificMidnight(request string) {
	d.t.Helper()
	wait := time.Until(time.Now().Truncate(24 * time.Hour).Add(8 * time.Hour))
	d.wantHeld(request, wait, wait+time.Second)
}

func TestYouTubeChunksAreNotUploads(t *testing.T) {
	simulate(t, func(t *testing.T) {
		d := deploy(t, "youtube.yaml", youtube(0))
		d.run(1, 400, youtubeUpload, youtubeChunk, youtubeChunk, youtubeChunk)
		d.wantHeldUntilPacificMidnight(youtubeUpload)
		d.wantSent(youtubeChunk)
		d.wantSent(youtubeList)
		d.wantRefusals(0, 0)
	})
}

func TestYouTubeCaptionDownloadsSpendTheDay(t *testing.T) {
	simulate(t, func(t *testing.T) {
		d := deploy(t, "youtube.yaml", youtube(0))
		d.run(5, 50, "GET www.googleapis.com/youtube/v3/captions/#")
		d.wantHeldUntilPacificMidnight(youtubeList)
		d.wantRefusals(0, 0)
	})
}

func TestYouTubeSpentQuotaHoldsUntilMidnight(t *testing.T) {
	simulate(t, func(t *testing.T) {
		d := deploy(t, "youtube.yaml", youtube(9998))
		d.once(youtubeList + "?private")
		d.run(1, 3, youtubeList)
		d.wantRefusals(1, 1)
		d.wantHeldUntilPacificMidnight(youtubeList)
		d.wantSent(youtubeUpload)
		time.Sleep(8 * time.Hour)
		d.wantSent(youtubeList)
	})
}
