package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"math/big"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"berth.sched/e2e/testenv"
)

// certManagerStandIn issues the chart's Certificates. Like cert-manager before 1.19, it keeps no earlier certificate in a bundle.
type certManagerStandIn struct {
	*testenv.Fixture
	// issued holds the latest of each Certificate, by the name of its Secret.
	issued map[string]issuedCertificate
}

type issuedCertificate struct {
	certificate, authority *x509.Certificate
	key                    *ecdsa.PrivateKey
	secretName             string
}

// certManagerSpec is what the stand-in reads of a Certificate or an Issuer.
type certManagerSpec struct {
	SecretName, CommonName string
	DNSNames               []string
	IsCA                   bool
	PrivateKey             struct{ RotationPolicy string }
	IssuerRef              struct{ Name string }
	CA                     *struct{ SecretName string }
}

func standInForCertManager(f *testenv.Fixture) *certManagerStandIn {
	f.Must(f.InstallCRDs(f.T.Context(),
		standIn("cert-manager.io", "v1", "Issuer", true), standIn("cert-manager.io", "v1", "Certificate", true)))
	return &certManagerStandIn{f, map[string]issuedCertificate{}}
}

func (c *certManagerStandIn) spec(kind, name string) (spec certManagerSpec) {
	object := standIn("cert-manager.io", "v1", kind, true).New(chartNamespace, name, testenv.Fields{})
	c.Get(object)
	text, err := json.Marshal(object.Object["spec"])
	c.Must(err)
	c.Must(json.Unmarshal(text, &spec))
	return spec
}

// issue makes or renews the Certificate of this name.
func (c *certManagerStandIn) issue(name string) issuedCertificate {
	spec := c.spec("Certificate", name)
	key := c.issued[spec.SecretName].key
	if key == nil || spec.PrivateKey.RotationPolicy != "Never" {
		var err error
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		c.Must(err)
	}
	now := time.Now()
	template := &x509.Certificate{
		SerialNumber: big.NewInt(now.UnixNano()), NotBefore: now.Add(-time.Hour), NotAfter: now.Add(time.Hour),
		Subject: pkix.Name{CommonName: spec.CommonName}, DNSNames: spec.DNSNames, IsCA: spec.IsCA, BasicConstraintsValid: true,
	}
	signer := issuedCertificate{certificate: template, key: key}
	authority := c.spec("Issuer", spec.IssuerRef.Name).CA
	if authority != nil {
		if signer = c.issued[authority.SecretName]; signer.key == nil {
			c.T.Fatalf("the Secret %s, which signs %s, has not been issued", authority.SecretName, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, key.Public(), signer.key)
	c.Must(err)
	certificate, err := x509.ParseCertificate(der)
	c.Must(err)
	issued := issuedCertificate{certificate, certificate, key, spec.SecretName}
	if authority != nil {
		issued.authority = signer.certificate
	}
	c.issued[spec.SecretName] = issued
	return issued
}

// issueAll makes or renews the authority's certificate and then the webhook's, which it returns.
func (c *certManagerStandIn) issueAll() issuedCertificate {
	c.issue("berth-webhook-ca")
	return c.issue("berth-webhook")
}

// publish creates the certificate's Secret, and injects its authority into the webhook's configuration.
func (c *certManagerStandIn) publish(issued issuedCertificate) {
	certificate, err := cert.EncodeCertificates(issued.certificate)
	c.Must(err)
	authority, err := cert.EncodeCertificates(issued.authority)
	c.Must(err)
	key, err := keyutil.MarshalPrivateKeyToPEM(issued.key)
	c.Must(err)
	c.Create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: chartNamespace, Name: issued.secretName},
		Data:       map[string][]byte{"tls.crt": certificate, "tls.key": key},
	})
	configuration := webhookConfiguration()
	c.Get(configuration)
	c.Must(testenv.ContainsAll(configuration.Annotations["cert-manager.io/inject-ca-from"], chartNamespace+"/berth-webhook"))
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].ClientConfig.CABundle = authority
	}
	c.Patch(configuration, testenv.Fields{"webhooks": configuration.Webhooks})
}

// checkRenewal verifies the served certificate as the API server would, between a renewal and the kubelet's refresh of the Secret.
func (c *certManagerStandIn) checkRenewal(address string) {
	served, err := cert.ParseCertsPEM([]byte(servedCertificate(c.Fixture, address)))
	c.Must(err)
	bundle := x509.NewCertPool()
	bundle.AddCert(c.issueAll().authority)
	if _, err := served[0].Verify(x509.VerifyOptions{Roots: bundle, DNSName: "berth-webhook." + chartNamespace + ".svc"}); err != nil {
		c.T.Errorf("after a renewal, the certificate that is still served is not trusted: %v", err)
	}
}
