package adopt_test

import (
	"fmt"
	"log"
	"time"

	"github.com/ringward/ringward/ring/adopt"
)

func Example() {
	fleet, err := adopt.ImportFile(adopt.Nginx, "/etc/nginx/nginx.conf", "page_cache")
	if err != nil {
		log.Fatal(err)
	}
	r, err := fleet.Ring("pages", "local", time.Now())
	if err != nil {
		log.Fatal(err)
	}
	if owner, ok := r.Owner("user:42"); ok {
		fmt.Println(owner.Addr)
	}
	config, err := adopt.Export(r, adopt.Nginx, adopt.ExportOptions{Base: "/etc/nginx/nginx.conf", Pool: "page_cache"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", config)
}
