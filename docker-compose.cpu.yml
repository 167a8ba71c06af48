# For a host without a GPU: docker compose -f docker-compose.yml -f docker-compose.cpu.yml up
services:
  demur:
    image: demur:0.2.0-cpu
    build:
      target: cpu
    deploy:
      resources:
        reservations:
          # A plain empty list would be appended to the GPU reservation.
          devices: !reset []
