name: tour
