apiVersion: v2
name: quorate
description: Cron for a cluster
version: 0.1.0
# The disruption budget needs unhealthyPodEvictionPolicy.
kubeVersion: ">=1.27.0-0"
