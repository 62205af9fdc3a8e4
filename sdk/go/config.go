package quorate

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
)

// Config says how to reach a cluster. Each field that is left empty is read from the environment.
type Config struct {
	// Servers are the URLs of the nodes. The default is QUORATE_SERVER, with commas between them.
	Servers []string
	// Token is QUORATE_TOKEN by default.
	Token string
	// Namespace is QUORATE_NAMESPACE by default, or else the token's, or else "default".
	Namespace string
	// CAFile names a file with what `quorate ca` prints, and no other CA is then trusted. The
	// default is QUORATE_CA, or else the system's CAs.
	CAFile string
}

func (c Config) servers() ([]string, error) {
	listed := c.Servers
	if len(listed) == 0 {
		listed = strings.Split(os.Getenv("QUORATE_SERVER"), ",")
	}
	var servers []string
	for _, text := range listed {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		u, err := url.Parse(text)
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || strings.ContainsAny(text, "@?#") {
			return nil, fmt.Errorf("quorate: the server %q is not a URL such as https://db1.example.com:7701", text)
		}
		servers = append(servers, strings.TrimRight(text, "/"))
	}
	if len(servers) == 0 {
		return nil, errors.New("quorate: set QUORATE_SERVER, or Config.Servers")
	}
	return servers, nil
}

func (c Config) token() (string, error) {
	token := strings.TrimSpace(cmp.Or(c.Token, os.Getenv("QUORATE_TOKEN")))
	if token == "" {
		return "", errors.New("quorate: set QUORATE_TOKEN, or Config.Token")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("quorate: the token has characters that no token has")
	}
	return token, nil
}

func (c Config) namespace() string { return cmp.Or(c.Namespace, os.Getenv("QUORATE_NAMESPACE")) }

func (c Config) trust() (*tls.Config, error) {
	file := cmp.Or(c.CAFile, os.Getenv("QUORATE_CA"))
	if file == "" {
		return &tls.Config{}, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("quorate: cannot read the CA: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("quorate: %s holds no certificate; `quorate ca` prints one", file)
	}
	return &tls.Config{RootCAs: roots}, nil
}
