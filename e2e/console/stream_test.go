package console_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringtest"
)

func TestABrowserGetsEachEventOfACompressedStreamAtOnce(t *testing.T) {
	needBrowser(t)
	s := ringtest.Start(t)
	p := open(t, s.URL, "")
	ringtest.Create(t, s.Admin, "big", ringtest.Timed(0), ringtest.IDs(300)...)
	const path = "/v1/rings/big/watch"
	require.Equal(t, "gzip", eval[string](p, `fetch(%q).then(reply => reply.headers.get("Content-Encoding"))`, path))

	eval[bool](p, `(() => {
		window.epochs = [];
		const stream = new EventSource(%q);
		for (const kind of ["snapshot", "delta"]) stream.addEventListener(kind, e => epochs.push(JSON.parse(e.data).epoch));
		return true;
	})()`, path)
	p.until(`epochs.join() === "2"`)
	ringtest.Run(t, s.Admin, "big", ringtest.Join("late"))
	p.until(`epochs.join() === "2,3,4,5,6"`)
}
