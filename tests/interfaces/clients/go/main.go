// Prints what trino-go-client gets.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"time"

	_ "github.com/trinodb/trino-go-client/trino"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	db, err := sql.Open("trino", os.Args[1])
	check(err)
	var at time.Time
	var n int64
	var tags any
	check(db.QueryRow("source=logs host=? n>=? | fields ts, n, tags", "it's", 2).Scan(&at, &n, &tags))
	fmt.Println(at.UTC().Format(time.RFC3339), n, tags)

	// As Grafana's Trino plugin writes its macros.
	check(db.QueryRow(`SELECT FROM_UNIXTIME(FLOOR(TO_UNIXTIME(ts) / 60) * 60), count(*) FROM logs
		WHERE ts BETWEEN TIMESTAMP '2024-03-01 00:00:00' AND TIMESTAMP '2024-03-02 00:00:00'
		GROUP BY 1`).Scan(&at, &n))
	fmt.Println(at.UTC().Format(time.RFC3339), n)

	brief, stop := context.WithTimeout(context.Background(), 1500*time.Millisecond)
	defer stop()
	fmt.Println("stopped:", db.QueryRowContext(brief, os.Args[2]).Scan(&n) != nil)
}
